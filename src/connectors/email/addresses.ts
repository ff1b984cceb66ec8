import addressparser from 'nodemailer/lib/addressparser';

const MAX_RECIPIENTS = 50;
const ADDRESS = /^[^\s@<>{}]+@[^\s@<>{}]+$/u;

export interface Mailbox {
  name: string;
  address: string;
}

export const mailboxesIn = (text: string): Mailbox[] => addressparser(text, { flatten: true });

export function addressesProblem(text: string, most = MAX_RECIPIENTS): string | undefined {
  const mailboxes = mailboxesIn(text);
  if (mailboxes.length > most) return most === 1 ? 'expected one address' : `at most ${most} addresses`;
  // The parser takes the first of `a@x b@y` for the address, and the second for a name.
  const isWhole = ({ name, address }: Mailbox): boolean =>
    ADDRESS.test(address) && (name === '' || text.includes(`<${address}>`));
  return mailboxes.length > 0 && mailboxes.every(isWhole) && !/\p{Cc}/u.test(text)
    ? undefined
    : 'expected an address such as ada@example.com or Ada <ada@example.com>, with commas between several';
}
