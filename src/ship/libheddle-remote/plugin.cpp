// Puts the devices of other machines behind libcuda's entry points.
#include "api/plugins.h"
#include "base/os/environment.h"
#include "base/os/threads.h"
#include "remote/client.h"

using namespace heddle;

namespace {

constinit remote::Client* client = nullptr;

Status serve(api::CallId id, const void* record) { return client->serve(id, record); }

}  // namespace

HEDDLE_PLUGIN(api::Dispatch* /*inner*/, api::Dispatch* local) {
  client = new remote::Client(serve, local);
  os::at_exit([] { client->finish(); });
  os::after_fork([] { client->abandon(); });
  return &serve;
}
