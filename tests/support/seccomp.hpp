#pragma once

namespace perdure::test {

/// Makes the io_uring system calls fail with `error`, as a container's profile does, for the
/// calling thread and whatever it starts. It cannot be undone, so it is for a child process.
void blockIoUring(int error);
/// In the same way, makes a rename with flags fail as it does on NFS.
void blockRenameFlags();

}  // namespace perdure::test
