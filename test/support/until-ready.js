// Runs a command, and presses Ctrl-C when it says that it is ready. Only commands that never end by themselves say so.
import { spawn } from 'node:child_process';

const READY = /Ctrl-C stops|is joining through|listening to |"ready":true/;

const [command, ...args] = process.argv.slice(2);
const child = spawn(command, args, { stdio: ['inherit', 'pipe', 'pipe'], detached: true });
let output = '';
let interrupted = false;

for (const name of ['stdout', 'stderr']) {
  child[name].on('data', (chunk) => {
    process[name].write(chunk);
    if (interrupted || !READY.test((output += chunk))) return;
    interrupted = true;
    process.kill(-child.pid, 'SIGINT');
  });
}
process.on('SIGTERM', () => process.kill(-child.pid, 'SIGKILL'));
// npx can leave a shell between itself and the command, and then dies of the signal with that shell.
child.on(
  'close',
  (code, signal) => (process.exitCode = code ?? Number(command !== 'npx' || signal !== 'SIGINT')),
);
