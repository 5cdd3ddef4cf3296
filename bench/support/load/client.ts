// The least of MQTT 3.1.1 that a load needs. The load shares the cores with what it measures, so it must be cheap.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { encodePubacks, encodePublish, type Publication } from '../../../src/transport/mqtt/packets.js';

const [PUBLISH, SUBACK] = [3, 9];
/** A clean session, no keepalive, and an id of the broker's choice. */
const CONNECT = Buffer.from([0x10, 12, 0, 4, ...Buffer.from('MQTT'), 4, 2, 0, 0, 0, 0]);

/** In ms, and the same in every thread. */
export const now = (): number => Number(process.hrtime.bigint()) / 1e6;

function subscribePacket(filter: string): Buffer {
  return Buffer.from([0x82, filter.length + 5, 0, 1, 0, filter.length, ...Buffer.from(filter), 1]);
}

/** Where the body of the packet at `start` lies, if all of it has come. */
function bodyOf(bytes: Buffer, start: number): [from: number, to: number] | undefined {
  for (let at = start + 1, length = 0, scale = 1; at < bytes.length; scale *= 128) {
    const byte = bytes[at++]!;
    length += (byte & 0x7f) * scale;
    if (byte < 0x80) return at + length <= bytes.length ? [at, at + length] : undefined;
  }
  return undefined;
}

/** Publishes and receives at QoS 1. */
export class LoadClient {
  onMessage: (topic: string, payload: Buffer) => void = () => {};
  /** Called after the messages of each read. */
  onRead = (): void => {};
  private readonly socket: Socket;
  private rest: Buffer = Buffer.alloc(0);
  private lastId = 0;

  constructor(url: string) {
    const { hostname: host, port } = new URL(url);
    this.socket = connect({ host, port: Number(port), noDelay: true });
    this.socket.on('data', (chunk: Buffer) => this.read(chunk)).write(CONNECT);
  }

  async subscribe(filter: string): Promise<void> {
    this.socket.write(subscribePacket(filter));
    await once(this.socket, 'suback');
  }

  publish(messages: readonly Publication[]): void {
    const packets = messages.map((one) => encodePublish(one, (this.lastId = (this.lastId % 0xffff) + 1), 4));
    if (packets.length > 0) this.socket.write(Buffer.concat(packets));
  }

  private read(chunk: Buffer): void {
    const bytes = this.rest.length > 0 ? Buffer.concat([this.rest, chunk]) : chunk;
    const ids: number[] = [];
    let start = 0;
    for (let body; (body = bodyOf(bytes, start)); start = body[1]) {
      const type = bytes[start]! >> 4;
      if (type === SUBACK) this.socket.emit('suback');
      if (type !== PUBLISH) continue;
      const topicEnd = body[0] + 2 + bytes.readUInt16BE(body[0]);
      const idBytes = bytes[start]! & 6 ? 2 : 0;
      if (idBytes) ids.push(bytes.readUInt16BE(topicEnd));
      this.onMessage(
        bytes.toString('utf8', body[0] + 2, topicEnd),
        bytes.subarray(topicEnd + idBytes, body[1]),
      );
    }
    this.rest = bytes.subarray(start);
    if (ids.length > 0) this.socket.write(encodePubacks(ids));
    this.onRead();
  }
}
