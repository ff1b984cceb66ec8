import type { QueueOptions } from './spec.ts';

export function queueName({ queue_url, queue_name }: QueueOptions): string {
  return queue_url?.split('/').findLast(Boolean) ?? queue_name ?? '';
}

export function isFifo(options: QueueOptions): boolean {
  return queueName(options).endsWith('.fifo');
}
