// Mistakes in records, and the one error that each gives. See check.py.
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "perdure/core/record.hpp"

struct Deposited {
  std::int64_t cents = 0;
  perdure::Transient<std::string> note;
  PERDURE_RECORD("deposited", cents);
};

struct Money {
  std::int64_t cents = 0;
};

inline std::string correct() { return perdure::encode(Deposited{}); }

#ifdef NOT_A_RECORD  // this type needs PERDURE_RECORD
auto bytes = perdure::encode(Money{});
#endif

#ifdef DECODING_NO_RECORD  // this type needs PERDURE_RECORD
auto money = perdure::decode<Money>("");
#endif

#ifdef UNLISTED_LAST_MEMBER  // a member is missing from PERDURE_RECORD
struct Sold {
  int price;
  std::string sku;
  PERDURE_RECORD("sold", price);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef UNLISTED_MEMBER_AFTER_A_TRANSIENT  // a member is missing from PERDURE_RECORD
struct Sold {
  perdure::Transient<int> cache;
  int price;
  int quantity;
  PERDURE_RECORD("sold", quantity);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef UNLISTED_MEMBER_OF_A_BASE  // a member is missing from PERDURE_RECORD
struct Sold : Money {
  int quantity;
  PERDURE_RECORD("sold", quantity);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef UNLISTED_MEMBER_OF_A_FIELD  // a member is missing from PERDURE_RECORD
struct Line {
  int price;
  int quantity;
  PERDURE_RECORD("line", price);
};
struct Order {
  std::vector<Line> lines;
  PERDURE_RECORD("order", lines);
};
auto bytes = perdure::encode(Order{});
#endif

#ifdef UNLISTED_MEMBER_OF_A_CLASS_ON_CLANG  // a member is missing from PERDURE_RECORD
class Sold {
  perdure::Transient<int> cache_;
  std::int64_t price_ = 0;
  bool paid_ = false;
  bool refunded_ = false;

 public:
  PERDURE_RECORD("sold", price_, paid_);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef UNLISTED_MEMBER_OF_A_BASE_CLASS_ON_CLANG  // a member is missing from PERDURE_RECORD
struct Priced {
  Priced() {}
  int price = 0;
};
struct Sold : Priced {
  int quantity = 0;
  PERDURE_RECORD("sold", quantity);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef RENAMED_THE_WRONG_WAY_ROUND  // PERDURE_RENAMED takes `old -> new`
struct Sold {
  int cents;
  PERDURE_RECORD("sold", cents);
  PERDURE_RENAMED(cents -> price);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef RENAMED_TO_NO_ENUMERATOR  // PERDURE_RENAMED_ENUMERATORS takes `Old -> New`
enum class Stage { Open, Settled };
PERDURE_RENAMED_ENUMERATORS(Stage, Paid -> Setled);
struct Sold {
  Stage stage;
  PERDURE_RECORD("sold", stage);
};
auto sold = perdure::decode<Sold>("");
#endif

#ifdef PRIVATE_VERSION  // put PERDURE_VERSION in the public part
class Sold final {
  PERDURE_VERSION(2);

 public:
  PERDURE_RECORD("sold");
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef PRIVATE_RENAME  // put PERDURE_RENAMED in the public part
class Sold {
  PERDURE_RENAMED(price -> cents);

 public:
  int cents = 0;
  PERDURE_RECORD("sold", cents);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef ERROR_IS_DISCARDED  // return or co_return this error
perdure::Result<void> mistake(int cents) {
  if (cents < 0) perdure::fail("negative");
  return {};
}
#endif

#ifdef MEMBER_LISTED_TWICE  // a member is listed twice
struct Sold {
  int price;
  int quantity;
  PERDURE_RECORD("sold", price, price);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef EMPTY_NAME  // a stored name has 1 to 255 bytes
struct Sold {
  PERDURE_RECORD("");
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef POINTER_FIELD  // a field of this record cannot be stored
struct Sold {
  const char* sku;
  PERDURE_RECORD("sold", sku);
};
auto bytes = perdure::encode(Sold{});
#endif

#ifdef CONTAINER_OF_NO_RECORD  // a field of this record cannot be stored
struct Prices {
  std::map<std::string, Money> bySku;
  PERDURE_RECORD("prices", bySku);
};
auto prices = perdure::decode<Prices>("");
#endif

#ifdef NO_DEFAULT_CONSTRUCTOR  // a record needs a default constructor
struct Sold {
  explicit Sold(int);
  int price;
  PERDURE_RECORD("sold", price);
};
auto sold = perdure::decode<Sold>("");
#endif

#ifdef INCOMPLETE_CODEC  // a Codec needs a name
template <>
struct perdure::Codec<Money> {
  static constexpr std::string_view name = "money";
  using Stored = std::int64_t;
  static Stored toStored(const Money&);
};
struct Sold {
  Money price;
  PERDURE_RECORD("sold", price);
};
auto bytes = perdure::encode(Sold{});
#endif
