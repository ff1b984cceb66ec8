interface NamedQueue {
  queue_name?: string | undefined;
  queue_url?: string | undefined;
}

export function queueName({ queue_url, queue_name }: NamedQueue): string {
  return queue_url?.split('/').findLast(Boolean) ?? queue_name ?? '';
}

export function isFifo(options: NamedQueue): boolean {
  return queueName(options).endsWith('.fifo');
}
