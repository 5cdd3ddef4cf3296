import type { SourceContext } from 'freshet';
import type { Reading } from '../reading.js';
import { causeOf, pause, readingOf } from './device.js';
import { exceptionOf, ModbusConnection } from './modbus-connection.js';
import { decode, requestFor, type ReadRequest, type Register } from './modbus-registers.js';

/** The exceptions that one register of a request can cause: illegal address, illegal value and device failure. */
const REGISTER_EXCEPTIONS = [2, 3, 4];
/** The exceptions with which a gateway says that it cannot reach a unit. */
const GATEWAY_EXCEPTIONS = [10, 11];

interface Settings {
  host: string;
  port: number;
  everyMs: number;
  timeoutMs: number;
}

/** What one poll has found so far. */
interface Poll {
  problems: string[];
  /** Why each unit that has failed to answer did so. */
  silentUnits: Map<number, string>;
  isAnswered: boolean;
}

const describe = ({ name, table, address, unitId }: Register): string =>
  `"${name}" (${table} ${address} of unit ${unitId})`;

export class ModbusPoller {
  private connection: ModbusConnection | undefined;

  constructor(
    private readonly context: SourceContext<Reading>,
    private readonly settings: Settings,
    private requests: ReadRequest[],
  ) {}

  /** Polls at whole periods from the start. A poll that is due while another runs is skipped. */
  async run(): Promise<void> {
    const { context } = this;
    const { everyMs, host, port } = this.settings;
    const start = performance.now();
    for (let period = 0; !context.signal.aborted;) {
      if (context.full) context.drop('log full');
      else {
        await this.poll().then(
          () => context.setConnected(true),
          (error) => context.setConnected(false, `${host}:${port}: ${causeOf(error)}`),
        );
      }
      const next = Math.max(period + 1, Math.ceil((performance.now() - start) / everyMs));
      while (++period < next) context.drop('poll skipped');
      await pause(Math.max(0, start + period * everyMs - performance.now()), context.signal);
    }
  }

  /** Throws if no unit answers. */
  private async poll(): Promise<void> {
    const poll: Poll = { problems: [], silentUnits: new Map(), isAnswered: false };
    for (const request of [...this.requests]) await this.read(request, poll);
    if (!poll.isAnswered) throw new Error([...poll.silentUnits.values()][0]);
    this.context.setProblems([...poll.silentUnits.values(), ...poll.problems]);
  }

  private async read(request: ReadRequest, poll: Poll): Promise<void> {
    const { signal } = this.context;
    if (signal.aborted || poll.silentUnits.has(request.unitId)) return;
    if (!this.connection?.isOpen) this.connection = await ModbusConnection.open(this.settings, signal);
    let answer: Buffer;
    try {
      answer = await this.connection.read(request);
    } catch (error) {
      return this.onFailure(request, error, poll);
    }
    poll.isAnswered = true;
    if (!signal.aborted) this.accept(request, answer, poll);
  }

  private accept({ registers, address }: ReadRequest, answer: Buffer, poll: Poll): void {
    const time = Date.now();
    for (const register of registers) {
      const value = decode(register, answer, address);
      if (typeof value === 'number' && !Number.isFinite(value))
        poll.problems.push(`${describe(register)} is ${value}`);
      // A device waits for no acknowledgement, so the poll need not wait for the disk.
      else void this.context.acceptLazily(readingOf(register, value, time, this.context));
    }
  }

  private async onFailure(request: ReadRequest, error: unknown, poll: Poll): Promise<void> {
    const { registers, unitId } = request;
    const exception = exceptionOf(error);
    if (exception === undefined || GATEWAY_EXCEPTIONS.includes(exception)) {
      poll.silentUnits.set(unitId, `${describe(registers[0]!)}: ${causeOf(error)}`);
      // Some devices ignore a request for an address that they lack. From now on, the others come before it.
      this.requests = [...this.requests.filter((other) => other !== request), request];
      return;
    }
    poll.isAnswered = true;
    if (registers.length > 1 && REGISTER_EXCEPTIONS.includes(exception)) {
      // The halves replace the request for good, so only the first poll pays for finding the register at fault.
      const middle = registers.length >> 1;
      const halves = [registers.slice(0, middle), registers.slice(middle)].map(requestFor);
      this.requests.splice(this.requests.indexOf(request), 1, ...halves);
      for (const half of halves) await this.read(half, poll);
    } else poll.problems.push(...registers.map((register) => `${describe(register)}: ${causeOf(error)}`));
  }
}
