// The entry point of the threads that off-thread.ts starts.
import { parentPort } from 'node:worker_threads';
import { blowfishCipher, type Cipher, forgeCipher } from 'freshet/formats';
import { jpeg2000Encoder } from './jpeg2000.js';

const encryptWith = (cipher: Cipher): Cipher['encrypt'] => cipher.encrypt.bind(cipher);

const LOADERS = {
  forge: () => forgeCipher().then(encryptWith),
  blowfish: () => blowfishCipher().then(encryptWith),
  jpeg2000: jpeg2000Encoder,
};

export type Jobs = { [Name in keyof typeof LOADERS]: Awaited<ReturnType<(typeof LOADERS)[Name]>> };

/** Without `args`, the job's code is only loaded. */
export interface Request {
  job: keyof Jobs;
  args?: unknown[];
}

export type Reply = { result: unknown } | { error: string };

const loaded: Partial<Record<keyof Jobs, (...args: never[]) => unknown>> = {};

async function answer({ job, args }: Request): Promise<Reply> {
  try {
    const run = (loaded[job] ??= await LOADERS[job]());
    return { result: args && run(...(args as never[])) };
  } catch (error) {
    return { error: `${job} failed: ${error instanceof Error ? error.message : String(error)}` };
  }
}

parentPort?.on(
  'message',
  (request: Request) => void answer(request).then((reply) => parentPort?.postMessage(reply)),
);
