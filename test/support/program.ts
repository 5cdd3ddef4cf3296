import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { messageOf } from '../../src/platform/errors.js';
import { until } from './basics.js';
import { onCleanup } from './cleanup.js';

const PRINTED_CHARS = 20_000;

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** A child process whose output is collected. It never outlives this process. */
export class Program {
  stdout = '';
  stderr = '';
  hasExited = false;
  /** Resolves to the exit status, or the signal, once the program and any children that share its output have ended. */
  readonly exited: Promise<number | string>;
  private readonly child: ChildProcess;

  constructor(
    readonly command: string[],
    options: SpawnOptions = {},
  ) {
    const [name, ...args] = command as [string, ...string[]];
    const child = spawn(name, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
    this.child = child;
    running.add(child);
    child.stdout.setEncoding('utf8').on('data', (text: string) => (this.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text: string) => (this.stderr += text));
    child.on('error', (error) => (this.stderr += error.message));
    this.exited = new Promise((resolve) =>
      child.once('close', (code, signal) => {
        running.delete(child);
        this.hasExited = true;
        resolve(code ?? signal!);
      }),
    );
  }

  get pid(): number {
    return this.child.pid!;
  }

  get output(): string {
    return this.stdout + this.stderr;
  }

  /** Sends a signal, by default that of Ctrl-C, and waits for the end. */
  stop(signal: NodeJS.Signals = 'SIGINT'): Promise<number | string> {
    this.child.kill(signal);
    return this.exited;
  }

  async kill(): Promise<void> {
    await this.stop('SIGKILL');
  }

  /** Polls until `isReady` holds. Fails at once if the program ends. */
  async started(isReady: (output: string) => unknown, timeoutMs?: number): Promise<this> {
    const problem = await until(() => this.hasExited || isReady(this.output), timeoutMs).then(
      () => this.hasExited && 'it has ended',
      messageOf,
    );
    if (problem) throw new Error(`${this.command[0]} did not start: ${problem}\n${this.tail()}`);
    return this;
  }

  /** Kills the program when the current scope ends, and prints its output if that scope has failed. */
  killAtCleanup(): this {
    onCleanup(async (hasFailed) => {
      await this.kill();
      if (hasFailed) console.error(`--- ${this.command.join(' ')}\n${this.tail()}`);
    });
    return this;
  }

  private tail(): string {
    return this.stdout.slice(-PRINTED_CHARS) + this.stderr.slice(-PRINTED_CHARS);
  }
}

/** Starts a program for the current scope, and waits until it has printed `readyText`. */
export function startProgram(command: string[], readyText: RegExp): Promise<Program> {
  return new Program(command).killAtCleanup().started((output) => readyText.test(output));
}
