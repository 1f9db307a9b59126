#pragma once

#include <perdure/perdure.hpp>

struct Ship {
  std::string item;
  PERDURE_RECORD("warehouse.ship", item);
};
using Shipping = perdure::Messages<Ship>;
