// The parts of payloads that are not yet whole. They stay unacknowledged until their payload is logged. But a
// broker sends only so many unacknowledged messages, so after a pause they are saved to files and acknowledged.
// A file holds the format's version (1), the topic's length (2, big-endian), the topic, and one part.
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { makeFolder, syncFolder, type SourceContext } from 'freshet';
import { PartJoiner, payloadKeyOf, readPart } from 'freshet/formats';
import type { Acknowledger } from './acknowledger.js';

const FORMAT = 1;
const PATIENCE_MS = 1_000;
/** There is room for several payloads at once, and so for one that is too large to become a dead letter whole. */
const ROOM = { payloads: 4, leastBytes: 16 * 2 ** 20 };

interface Unfinished {
  held: { topic: string; part: Uint8Array; packetId: number }[];
  files: string[];
  timer?: NodeJS.Timeout;
  /** Resolves when the files are written. */
  saved?: Promise<void>;
}

export class UnfinishedPayloads {
  private readonly joiner: PartJoiner;
  private readonly payloads = new Map<string, Unfinished>();
  private acknowledger: Acknowledger | undefined;

  constructor(
    private readonly context: SourceContext<unknown>,
    private readonly folder: string,
    maxBytes: number,
  ) {
    const room = Math.max(ROOM.leastBytes, ROOM.payloads * maxBytes);
    this.joiner = new PartJoiner(room, ({ topic, parts, reason }) =>
      this.settle(topic, parts, context.reject({ topic, payload: parts }, reason)),
    );
    if (existsSync(folder)) for (const name of readdirSync(folder)) this.load(join(folder, name));
  }

  /** The broker sends again the parts that an earlier connection held. */
  onNewConnection(acknowledger: Acknowledger): void {
    this.acknowledger = acknowledger;
    for (const payload of this.payloads.values()) payload.held = [];
  }

  /** Gives the whole payload with its last part, which is then the caller's to acknowledge. So is a damaged one, which throws. */
  add(topic: string, part: Uint8Array, packetId: number): Uint8Array | undefined {
    const payload = this.payloadOf(topic, part);
    // First, since the joiner may abandon this very payload.
    if (packetId !== 0) payload.held.push({ topic, part, packetId });
    const whole = this.joiner.add(topic, part);
    if (packetId === 0) return whole;
    if (whole) payload.held.pop();
    else if (payload.held.length > 0) this.saveSoon(payload);
    return whole;
  }

  /** The payload that this part belongs to is logged or rejected, once `safe` resolves. */
  settle(topic: string, part: Uint8Array, safe: Promise<void>): void {
    const key = payloadKeyOf(topic, part);
    const { held, files, timer, saved } = this.payloads.get(key)!;
    this.payloads.delete(key);
    clearTimeout(timer);
    for (const { packetId } of held.splice(0)) this.acknowledger?.acknowledge(packetId, safe);
    void Promise.all([safe, saved]).then(() => Promise.allSettled(files.map((file) => rm(file))));
  }

  private payloadOf(topic: string, part: Uint8Array): Unfinished {
    // It throws for a damaged part, which must not touch the payload that it names.
    readPart(part);
    const key = payloadKeyOf(topic, part);
    if (!this.payloads.has(key)) this.payloads.set(key, { held: [], files: [] });
    return this.payloads.get(key)!;
  }

  private saveSoon(payload: Unfinished): void {
    clearTimeout(payload.timer);
    payload.timer = setTimeout(() => {
      payload.saved = Promise.resolve(payload.saved).then(() => this.save(payload));
    }, PATIENCE_MS).unref();
  }

  private async save(payload: Unfinished): Promise<void> {
    const saving = [...payload.held];
    if (saving.length === 0 || this.context.signal.aborted) return;
    try {
      await makeFolder(this.folder);
      for (const { topic, part } of saving) {
        const header = Buffer.of(FORMAT, 0, 0);
        header.writeUInt16BE(Buffer.byteLength(topic), 1);
        payload.files.push(join(this.folder, randomUUID()));
        await writeFile(payload.files.at(-1)!, Buffer.concat([header, Buffer.from(topic), part]), {
          flush: true,
        });
      }
      await syncFolder(this.folder);
    } catch (error) {
      this.context.warn(`cannot save the parts of a payload: ${(error as Error).message}; trying again`);
      return this.saveSoon(payload);
    }
    // Unless the payload was settled meanwhile, or the connection has changed.
    if (payload.held[0] !== saving[0]) return;
    for (const { packetId } of payload.held.splice(0, saving.length))
      this.acknowledger?.acknowledge(packetId);
  }

  private load(file: string): void {
    try {
      const bytes = readFileSync(file);
      if (bytes[0] !== FORMAT) throw new Error(`it has format ${bytes[0]}`);
      const end = 3 + bytes.readUInt16BE(1);
      const [topic, part] = [bytes.toString('utf8', 3, end), bytes.subarray(end)];
      this.payloadOf(topic, part).files.push(file);
      this.joiner.add(topic, part);
    } catch (error) {
      this.context.warn(`cannot use the saved part ${file}: ${(error as Error).message}`);
      rmSync(file, { force: true });
    }
  }
}
