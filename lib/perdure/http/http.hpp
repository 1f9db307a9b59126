// An HTTP/1.1 server for actors, workflows and routes of your own, and a client. See docs/http.md.
#pragma once

#include "perdure/http/client.hpp"
#include "perdure/http/routes.hpp"
#include "perdure/http/server.hpp"
