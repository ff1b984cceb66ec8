// Rewrites the pages that are generated from the config schema. A test fails while they are out of date.
import { writeFileSync } from 'node:fs';
import { generatedDocs } from './config-reference.ts';

for (const [path, text] of Object.entries(generatedDocs())) writeFileSync(path, text);
