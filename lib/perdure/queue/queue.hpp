// The durable message queue. See docs/queue.md.
#pragma once

#include "perdure/queue/broker.hpp"
#include "perdure/queue/client.hpp"
#include "perdure/queue/messages.hpp"
#include "perdure/queue/options.hpp"
