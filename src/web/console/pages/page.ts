import type { Status } from '../../../features/admin/shapes.ts';
import type { TopicStore } from '../data/topic-store.ts';

export interface PageProps {
  status: Status;
  store: TopicStore;
  /** What follows the page's name in the address, such as a subject or a board's id. */
  argument: string | undefined;
  refreshStatus(): void;
}
