// Tasks, timers, channels and sockets: everything that needs no actor.
#pragma once

// IWYU pragma: begin_exports
#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/channel.hpp"
#include "perdure/runtime/clock.hpp"
#include "perdure/runtime/io_backend.hpp"
#include "perdure/runtime/listener.hpp"
#include "perdure/runtime/moved.hpp"
#include "perdure/runtime/offload.hpp"
#include "perdure/runtime/random_number.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/socket.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/runtime/task_group.hpp"
#include "perdure/runtime/task_of.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/runtime/when.hpp"
// IWYU pragma: end_exports
