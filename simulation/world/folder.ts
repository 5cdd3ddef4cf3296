import { METADATA_FILE } from '../../src/log/metadata.js';
import type { Dice } from './dice.js';

export const NO_BYTES = Buffer.alloc(0);

/** A log's files, as its process sees them and as a power cut would leave them. Buffers are never changed. */
export class Files {
  current = new Map<string, Buffer>();
  private durable = new Map<string, Buffer>();
  /** The longer buffer that a file's content is the start of, so that an append need not copy the file. */
  private readonly rooms = new WeakMap<Buffer, Buffer>();

  write(name: string, offset: number, bytes: Uint8Array): void {
    const before = this.current.get(name) ?? NO_BYTES;
    const length = Math.max(before.length, offset + bytes.length);
    let room = this.rooms.get(before);
    this.rooms.delete(before);
    if (!room || room.length < length || offset < before.length) room = Buffer.concat([before], 2 * length);
    room.set(bytes, offset);
    const after = room.subarray(0, length);
    this.rooms.set(after, room);
    this.current.set(name, after);
  }

  truncate(name: string, length: number): void {
    this.current.set(name, Buffer.concat([this.current.get(name) ?? NO_BYTES], length));
  }

  /** Atomic: a power cut cannot leave the file under neither name. */
  rename(from: string, to: string): void {
    for (const files of [this.current, this.durable]) {
      if (files.has(from)) files.set(to, files.get(from)!);
      files.delete(from);
    }
  }

  /** Calling the result makes durable what these files hold now, and the removal of any others. */
  beginSync(names: readonly string[]): () => void {
    const seen = new Map(this.current);
    return () => {
      for (const name of names) if (seen.has(name)) this.durable.set(name, seen.get(name)!);
      for (const name of this.durable.keys()) if (!seen.has(name)) this.durable.delete(name);
    };
  }

  /**
   * Each unsynced file keeps all, some or none of its changes. With `inOrder`, a segment keeps some only if
   * those before it kept all. Without it, removed files may also come back.
   */
  cutPower(dice: Dice, inOrder: boolean): void {
    const survivors = new Map<string, Buffer>();
    let hasLost = false;
    for (const name of [...new Set([...this.current.keys(), ...this.durable.keys()])].sort()) {
      const [written, synced] = [this.current.get(name), this.durable.get(name)];
      let left: Buffer | undefined;
      if (!written) left = !inOrder && dice.chance(0.5) ? synced : undefined;
      else if (written === synced) left = written;
      else if (name === METADATA_FILE) left = dice.pick([written, synced]);
      else if (hasLost && inOrder) left = synced;
      else left = dice.pick([written, synced, tear(dice, written, synced ?? NO_BYTES)]);
      hasLost ||= !!written && left !== written;
      if (left) survivors.set(name, left);
    }
    this.current = survivors;
    this.durable = new Map(survivors);
  }
}

/** A torn write, which ends within the unsynced bytes. The file may still have its full length, padded with zeroes. */
function tear(dice: Dice, written: Buffer, synced: Buffer): Buffer {
  let same = 0;
  while (same < synced.length && written[same] === synced[same]) same++;
  const kept = written.subarray(0, dice.integer(same, written.length));
  return dice.chance(0.5) ? kept : Buffer.concat([kept], written.length);
}
