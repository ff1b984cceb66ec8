import { announce } from './announce.ts';
import { applySetup } from './apply.ts';
import { Box, followProgram, runProgram } from './box.ts';
import { endInstall, installUpdate } from './update/install.ts';
import { readRecord, saveRecord } from './update/record.ts';
import { judgeTrial } from './update/trial.ts';

const GATEWAY_DID_NOT_ANSWER = 75;
const box = new Box('/', { run: runProgram, follow: followProgram });

switch (process.argv[2]) {
  case 'apply':
    applySetup(box);
    break;
  case 'announce':
    if (!announce(box)) process.exitCode = GATEWAY_DID_NOT_ANSWER;
    break;
  case 'install':
    await installUpdate(box);
    break;
  case 'end-install':
    saveRecord(box, endInstall(readRecord(box), 'the installer was stopped. The running system is as it was'));
    break;
  case 'judge-trial':
    await judgeTrial(box);
    break;
  default:
    throw new Error(`unknown command ${process.argv[2]}`);
}
