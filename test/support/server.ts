import type { SpawnOptions } from 'node:child_process';
import { onCleanup } from './cleanup.js';
import { Program } from './program.js';

const START_TIMEOUT_MS = 170_000;
const RESIGNAL_MS = 200;

export interface ServerOptions extends SpawnOptions {
  command: string[];
  isReady: (log: string) => unknown;
  stopSignal?: NodeJS.Signals;
}

/** An outside server that can be stopped and started again, with the same files and ports. */
export class Server {
  private program: Program | undefined;

  constructor(private readonly options: ServerOptions) {}

  /** What the server has printed since it last started. */
  get log(): string {
    return this.program?.output ?? '';
  }

  get pid(): number | undefined {
    return this.program?.pid;
  }

  async start(): Promise<void> {
    const { command, isReady, ...spawnOptions } = this.options;
    if (!this.program || this.program.hasExited) this.program = new Program(command, spawnOptions);
    await this.program.started(isReady, START_TIMEOUT_MS);
  }

  async stop(signal = this.options.stopSignal ?? 'SIGTERM'): Promise<void> {
    const { program } = this;
    if (!program) return;
    // Mosquitto can miss a signal that arrives just as it starts.
    const again = setInterval(() => void program.stop(signal), RESIGNAL_MS);
    await program.stop(signal);
    clearInterval(again);
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.stop(signal);
    await this.start();
  }
}

/** Starts a server for the current scope. */
export async function startServer(options: ServerOptions): Promise<Server> {
  const server = new Server(options);
  onCleanup(() => server.stop());
  await server.start();
  return server;
}
