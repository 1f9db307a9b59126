// What the payment server takes, at POST /card/CARD/charge and /card/CARD/refund.
#pragma once

#include <perdure/perdure.hpp>

struct Charge {
  /// Chosen by the caller, so that it can refund a charge whose answer it never heard.
  std::string payment;
  std::string order;
  std::int64_t cents = 0;
  PERDURE_RECORD("charge", payment, order, cents);
};
/// If that payment has not been charged, it never will be.
struct Refund {
  std::string payment;
  PERDURE_RECORD("refund", payment);
};
