interface Served {
  id: string;
  options: { path?: string | undefined };
}

export function receiverPath({ id, options }: Served): string {
  return options.path ?? `/transport/http/receivers/${id}/messages`;
}

export function senderPath({ id, options }: Served): string {
  return options.path ?? `/transport/http/senders/${id}/events`;
}
