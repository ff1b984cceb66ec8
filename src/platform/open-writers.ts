import { execFile } from 'node:child_process';
import { statfs } from 'node:fs/promises';

const EAGAIN = 11;
/** Asks for a read lease (F_SETLEASE, F_RDLCK), which Linux refuses with EAGAIN while anyone has the file open to write. */
const ASK_FOR_LEASE = 'open(F, "<", $ARGV[0]) and fcntl(F, 1024, 0) or exit $! + 0';
/** NFS and SMB, which refuse leases for reasons of their own. */
const NETWORK_FILE_SYSTEMS = [0x6969, 0xff534d42, 0xfe534d42];

/**
 * False where it cannot be told: it needs Linux, and a local file that is this user's own. Node has no fcntl and every
 * Debian has Perl. /proc would not do, since a service cannot see the files of whoever logs in to copy a config.
 */
export async function isOpenForWriting(file: string): Promise<boolean> {
  const disk = await statfs(file).catch(() => undefined);
  if (process.platform !== 'linux' || !disk || NETWORK_FILE_SYSTEMS.includes(disk.type)) return false;
  return new Promise((resolve) => {
    execFile('perl', ['-e', ASK_FOR_LEASE, file], (error) => resolve(error?.code === EAGAIN));
  });
}
