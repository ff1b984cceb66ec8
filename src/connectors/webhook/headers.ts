import { compileText, type Fill, namesIn } from './template.ts';

export type WebhookHeaders = Readonly<Record<string, string>>;

export function contentTypeIn(headers: WebhookHeaders): string | undefined {
  return Object.entries(headers).find(([name]) => name.toLowerCase() === 'content-type')?.[1];
}

/** One line of UTF-8, with one character for each byte, as Node writes headers. */
const asHeaderValue = (text: string): string => Buffer.from(text.replace(/\p{Cc}+/gu, ' ').trim()).toString('latin1');

/** The names come out in lower case. With no placeholders, every message gets the same object. */
export function compileHeaders(headers: WebhookHeaders): Fill<WebhookHeaders> {
  const list = Object.entries(headers).map(([name, value]) => ({ name: name.toLowerCase(), fill: compileText(value) }));
  const build: Fill<WebhookHeaders> = (message, levels) =>
    Object.fromEntries(list.map(({ name, fill }) => [name, asHeaderValue(fill(message, levels))]));
  if (Object.values(headers).some((value) => namesIn(value).length > 0)) return build;
  let fixed: WebhookHeaders | undefined;
  return (message, levels) => {
    fixed ??= build(message, levels);
    return fixed;
  };
}
