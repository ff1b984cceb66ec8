import { announce } from './announce.ts';
import { applySetup } from './apply.ts';
import { Box, runProgram } from './box.ts';

const box = new Box('/', runProgram);
if (process.argv[2] === 'apply') applySetup(box);
else if (!announce(box)) process.exitCode = 1;
