import type { HttpReceiverConfig, SseSenderConfig } from './spec.ts';

export function receiverPath({ id, options }: HttpReceiverConfig): string {
  return options.path ?? `/transport/http/receivers/${id}/messages`;
}

export function senderPath({ id, options }: SseSenderConfig): string {
  return options.path ?? `/transport/http/senders/${id}/events`;
}
