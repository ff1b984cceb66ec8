/** A kind of `to` whose value names one place of one transport. Its other keys are that transport's sender options. */
export interface DestinationForm {
  description: string;
  transport: string;
  /** The option that takes the value. Absent: the value is each message's address, and may hold placeholders. */
  option?: string;
  /** Its server and login are those of the remote that `via` names, or of the only remote with its transport. */
  viaRemote?: true;
  /** A list stands for its items with commas between them. */
  several?: true;
}

export const DESTINATION_FORMS: Record<string, DestinationForm> = {
  stream: { description: 'The path of an event stream.', transport: 'http', option: 'path' },
  queue: { description: 'The name of a durable queue.', transport: 'queue' },
  email: {
    description: 'Who gets a mail: an address, or several.',
    transport: 'email',
    option: 'to',
    viaRemote: true,
    several: true,
  },
};
