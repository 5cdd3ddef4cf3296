// The parts of split payloads that are not yet whole. A part stays unacknowledged until its payload is logged. But a
// broker limits the messages in flight, so when no part has arrived for a while, the parts are saved to files and
// acknowledged. A file holds: version (1) | topic length (2, big-endian) | topic | one part.
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { makeFolder, syncFolder, type SourceContext } from 'freshet';
import { PartJoiner, payloadKeyOf, readPart } from 'freshet/formats';
import type { Acknowledger } from './acknowledger.js';

const FORMAT = 1;
const SAVE_AFTER_MS = 1_000;
/** The joiner has room for several payloads at once, so an oversized payload can still become one whole dead letter. */
const ROOM = { payloads: 4, minBytes: 16 * 2 ** 20 };

interface Unfinished {
  /** The parts that are neither saved nor acknowledged. */
  held: { topic: string; part: Uint8Array; packetId: number }[];
  files: string[];
  timer?: NodeJS.Timeout;
  /** Resolves when the files are written. */
  saved?: Promise<void>;
}

const removeAll = (files: string[]): Promise<unknown> => Promise.allSettled(files.map((file) => rm(file)));

export class UnfinishedPayloads {
  private readonly joiner: PartJoiner;
  private readonly payloads = new Map<string, Unfinished>();
  private acknowledger: Acknowledger | undefined;

  constructor(
    private readonly context: SourceContext<unknown>,
    private readonly folder: string,
    maxBytes: number,
  ) {
    const room = Math.max(ROOM.minBytes, ROOM.payloads * maxBytes);
    this.joiner = new PartJoiner(room, ({ topic, parts, reason }) =>
      this.settle(topic, parts, context.reject({ topic, payload: parts }, reason)),
    );
    if (existsSync(folder)) for (const name of readdirSync(folder)) this.load(join(folder, name));
  }

  /** The broker redelivers the parts that an earlier connection left unacknowledged. */
  onNewConnection(acknowledger: Acknowledger): void {
    this.acknowledger = acknowledger;
    for (const payload of this.payloads.values()) payload.held = [];
  }

  /**
   * Returns the whole payload if this part completes it, and throws if the part is damaged. In both cases the caller
   * acknowledges the part.
   */
  add(topic: string, part: Uint8Array, packetId: number): Uint8Array | undefined {
    const payload = this.payloadOf(topic, part);
    // The part is held before it is joined, since the joiner may abandon this very payload.
    if (packetId !== 0) payload.held.push({ topic, part, packetId });
    const whole = this.joiner.add(topic, part);
    if (packetId === 0) return whole;
    if (whole) payload.held.pop();
    else if (payload.held.length > 0) this.saveSoon(payload);
    return whole;
  }

  /** Acknowledges a payload's held parts and deletes its files, once `durable` says that it is logged or rejected. */
  settle(topic: string, part: Uint8Array, durable: Promise<void>): void {
    const key = payloadKeyOf(topic, part);
    const { held, files, timer, saved } = this.payloads.get(key)!;
    this.payloads.delete(key);
    clearTimeout(timer);
    for (const { packetId } of held.splice(0)) this.acknowledger?.acknowledge(packetId, durable);
    void Promise.all([durable, saved]).then(() => removeAll(files));
  }

  private payloadOf(topic: string, part: Uint8Array): Unfinished {
    // This throws for a damaged part, which must not affect the payload that it names.
    readPart(part);
    const key = payloadKeyOf(topic, part);
    if (!this.payloads.has(key)) this.payloads.set(key, { held: [], files: [] });
    return this.payloads.get(key)!;
  }

  private saveSoon(payload: Unfinished): void {
    clearTimeout(payload.timer);
    payload.timer = setTimeout(() => {
      payload.saved = Promise.resolve(payload.saved).then(() => this.save(payload));
    }, SAVE_AFTER_MS).unref();
  }

  private async save(payload: Unfinished): Promise<void> {
    const saving = [...payload.held];
    if (saving.length === 0 || this.context.signal.aborted) return;
    const savedBefore = payload.files.length;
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
      await removeAll(payload.files.splice(savedBefore));
      this.context.warn(`cannot save the parts of a payload: ${(error as Error).message}; trying again`);
      return this.saveSoon(payload);
    }
    // The payload may have been settled meanwhile, or the connection replaced.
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
