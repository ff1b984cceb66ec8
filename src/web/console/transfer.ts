import { formatBytes } from '../../core/display.ts';
import { Shared, useShared } from './shared.ts';
import { toast } from './ui/toasts.tsx';

export interface Step {
  text: string;
  /** How much has been sent. Absent once the gateway has it all. */
  fraction?: number;
}

/** The sending of a file, which goes on while other pages are looked at. */
export class Transfer extends Shared<{ step?: Step; failure?: string; before?: string | undefined }> {
  constructor() {
    super({});
    addEventListener('beforeunload', (event) => this.value.step?.fraction !== undefined && event.preventDefault());
  }

  sent(bytes: number, total: number): void {
    this.value = {
      step: { text: `Sending ${formatBytes(bytes)} of ${formatBytes(total)}`, fraction: bytes / (total || 1) },
    };
  }

  /** `before` is the id of the gateway's latest outcome of this kind. */
  async run(file: File, before: string | undefined, work: () => Promise<unknown>): Promise<void> {
    this.sent(0, file.size);
    try {
      await work();
      this.value = {};
    } catch (error) {
      const { message } = error as Error;
      this.value = { failure: message, before };
      if (!this.isShown) toast(message, 'bad');
    }
  }
}

/** A failure gives way to a newer outcome, since only the answer may have been lost. */
export function useTransfer(transfer: Transfer, latest: string | undefined): { step?: Step; failure?: string } {
  const { step, failure, before } = useShared(transfer);
  return { step, failure: before === latest ? failure : undefined };
}
