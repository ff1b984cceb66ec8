import { announce } from './announce.ts';
import { applySetup } from './apply.ts';
import { Box, runProgram } from './box.ts';

const step = process.argv[2] === 'apply' ? applySetup : announce;
step(new Box('/', runProgram));
