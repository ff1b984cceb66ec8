import * as z from 'zod';

/** `credentials_uri`, which credentials.ts reads. */
export function credentialsUri(): z.ZodOptional<z.ZodString> {
  return z
    .string()
    .refine((uri) => !uri.startsWith('pms://'), {
      error: 'not supported: AWS Parameter Store; use a file:// URI',
      abort: true,
    })
    .regex(/^file:\/\/.+/, 'expected file://NAME, which reads credentials/NAME.json beside bridge.yaml')
    .optional()
    .describe(
      'A JSON file with the login and TLS material: `file://a/b` is `credentials/a/b.json` beside bridge.yaml, and ' +
        '`file:///a/b` is `/a/b.json`. Keys written in bridge.yaml win over it.',
    );
}
