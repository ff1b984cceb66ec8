import type { Status } from '../../../features/admin/shapes.ts';
import type { TopicStore } from '../data/topic-store.ts';

export interface PageProps {
  status: Status;
  /** The latest request for the status failed. */
  statusIsOld: boolean;
  store: TopicStore;
  /** What follows the page's name in the address, such as a subject or a board's id. */
  argument: string | undefined;
  refreshStatus(): Promise<void>;
}
