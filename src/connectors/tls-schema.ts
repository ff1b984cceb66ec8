import * as z from 'zod';

const text = (description: string): z.ZodOptional<z.ZodString> => z.string().min(1).optional().describe(description);

const protocolName = z.string().regex(/^[!-~]{1,255}$/, 'expected a protocol name, with no spaces');

const fields = z.strictObject({
  enable: z.boolean().default(false).describe('Insist on TLS. A URL scheme that means TLS turns it on by itself.'),
  ca_cert_file: text("A PEM file of the authorities to trust, in place of Node's own list."),
  cert_file: text('A PEM file with the client certificate, for mutual TLS.'),
  key_file: text("A PEM file with the client certificate's private key."),
  ca_cert_pem: text('As `ca_cert_file`, written inline.'),
  cert_pem: text('As `cert_file`, written inline.'),
  key_pem: text('As `key_file`, written inline.'),
  alpn: z
    .union([protocolName, z.array(protocolName).min(1)])
    .optional()
    .describe(
      "The protocol, or list of them, to ask for by ALPN, such as `x-amzn-mqtt-ca` on AWS IoT Core's port 443.",
    ),
  insecure_skip_verify: z.boolean().default(false).describe('Accept any server certificate. For trials only.'),
});

export type TlsConfig = z.output<typeof fields>;

/** The `tls` block of a connection that the gateway makes. */
export const tlsSchema = fields
  .superRefine((tls, context) => {
    for (const part of ['ca_cert', 'cert', 'key'] as const) {
      if (tls[`${part}_file`] === undefined || tls[`${part}_pem`] === undefined) continue;
      context.addIssue({
        code: 'custom',
        path: [`${part}_pem`],
        message: `give ${part}_file or ${part}_pem, not both`,
      });
    }
  })
  .prefault({})
  .describe('TLS for this connection. Files are relative to the folder of bridge.yaml.');
