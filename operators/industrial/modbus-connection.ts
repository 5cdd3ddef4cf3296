import { once } from 'node:events';
import { createRequire } from 'node:module';
import { connect, type Socket } from 'node:net';
import { findPackage } from 'freshet';
import type { Span } from './modbus-registers.js';

/** Firewalls forget a connection that is idle between rare polls. */
const KEEP_ALIVE_MS = 30_000;

const READS = {
  coil: 'readCoils',
  discrete: 'readDiscreteInputs',
  input: 'readInputRegisters',
  holding: 'readHoldingRegisters',
} as const;

/** The part of modbus-serial's client that is used here. */
interface Client extends Record<
  (typeof READS)[keyof typeof READS],
  (address: number, count: number) => Promise<{ buffer: Buffer }>
> {
  linkTCP(socket: Socket, options: object): Promise<void>;
  setID(unitId: number): void;
}

export const findLibrary = (): string => findPackage('modbus-serial', '8');

/** The exception code, if the error is the device's own answer. */
export const exceptionOf = (error: unknown): number | undefined =>
  (error as { modbusCode?: number }).modbusCode;

/**
 * A connection that carries one request at a time. It closes after any failure other than an exception from the device,
 * so a late answer can never be taken for that of a later request.
 */
export class ModbusConnection {
  private constructor(
    private readonly socket: Socket,
    private readonly client: Client,
    private readonly timeoutMs: number,
  ) {}

  static async open(
    { host, port, timeoutMs }: { host: string; port: number; timeoutMs: number },
    signal: AbortSignal,
  ): Promise<ModbusConnection> {
    const Client = createRequire(import.meta.url)(findLibrary()) as new () => Client;
    const socket = connect({
      host,
      port,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: KEEP_ALIVE_MS,
    }).on('error', () => {});
    const close = (): void => void socket.destroy(new Error('the source has stopped'));
    signal.addEventListener('abort', close);
    socket.on('close', () => signal.removeEventListener('abort', close));

    const client = new Client();
    const connection = new ModbusConnection(socket, client, timeoutMs);
    await connection.inTime(once(socket, 'connect'));
    await client.linkTCP(socket, {});
    return connection;
  }

  get isOpen(): boolean {
    return this.socket.readyState === 'open';
  }

  async read({ unitId, table, address, count }: Span): Promise<Buffer> {
    this.client.setID(unitId);
    try {
      return (await this.inTime(this.client[READS[table]](address, count))).buffer;
    } catch (error) {
      if (exceptionOf(error) === undefined) this.socket.destroy();
      throw error;
    }
  }

  /** The library leaves a request unsettled when its socket closes. */
  private inTime<T>(work: Promise<T>): Promise<T> {
    const { socket, timeoutMs } = this;
    const timer = setTimeout(() => socket.destroy(new Error(`no answer within ${timeoutMs} ms`)), timeoutMs);
    let onClose: () => void;
    return new Promise<T>((resolve, reject) => {
      onClose = () => reject(socket.errored ?? new Error('the device closed the connection'));
      socket.once('close', onClose);
      work.then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
      socket.off('close', onClose);
    });
  }
}
