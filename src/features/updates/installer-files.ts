// The gateway has no privilege. It leaves these two files in its state folder, and the image's installer takes them.

export const BUNDLE_FILE = 'update.raucb';
export const REQUEST_FILE = 'update.request';

export interface InstallRequest {
  id: string;
  allow_older: boolean;
}
