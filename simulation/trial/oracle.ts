// What one faultless process would give, worked out with none of the engine, and compared with what comes out.
import type { OutgoingMessage } from '../../src/index.js';
import { decode } from '../../src/platform/codec.js';
import type { Letter } from '../../src/api/letter.js';
import { type Design, GATEWAY } from './design.js';
import {
  addTo,
  breaksKeyBy,
  breaksRecount,
  fold,
  isMalformed,
  isUnwanted,
  nameOf,
  type Reading,
  recountKeyOf,
  seriesOf,
  type Tally,
  tallyKeyOf,
} from './readings.js';

const GARBAGE = 'garbage';

export class Oracle {
  /** The first guarantee that was broken. */
  violation: string | undefined;
  /** Results that came out more than once. */
  repeats = 0;
  private readonly digests = new Map<string, number>();
  private readonly tallies = new Map<string, Tally>();
  /** What must end as a dead letter. */
  private readonly unusable = new Set<string>();
  private garbage = 0;
  /** What has yet to come out. */
  private readonly missing = new Set<string>();
  /** A reading that is sent again after a power cut is a new one, and has a new id. */
  private readonly sendings = new Map<string, number>();
  private readonly idsOf = new Map<string, Set<string>>();
  private readonly ownerOf = new Map<string, string>();

  constructor({ logNodes, nodes, tally, poison }: Design, readings: number) {
    const gateways = nodes.filter(({ tags }) => tags.includes(GATEWAY));
    const sensors = logNodes[0] === GATEWAY ? gateways.map(({ id }) => `sensors@${id}`) : ['sensors'];
    const readingsOf = (sensor: string): Reading[] =>
      Array.from({ length: readings }, (_, n) => ({ sensor, n, digest: 0, padding: '' }));
    const [first, second] = [new Map<string, number>(), new Map<string, number>()];
    const counted = readingsOf('extra');
    for (const reading of sensors.flatMap(readingsOf)) {
      const [name, series] = [nameOf(reading), seriesOf(reading)];
      if (isMalformed(reading) || reading.n === poison) {
        this.unusable.add(name);
        continue;
      }
      this.missing.add(name);
      if (!isUnwanted(reading)) this.expectTally(recountKeyOf(reading), reading);
      first.set(series, fold(first.get(series), reading));
      second.set(series, fold(second.get(series), { ...reading, digest: first.get(series)! }));
      this.digests.set(name, second.get(series)!);
      // Once straight from the fork, and once after its timer.
      counted.push(reading, reading);
    }
    for (const reading of tally === 'none' ? [] : counted) this.expectTally(tallyKeyOf(reading), reading);
  }

  get isSatisfied(): boolean {
    return this.missing.size === 0;
  }

  describeMissing(): string {
    return `${this.missing.size} results never came: ${[...this.missing].slice(0, 8).join(', ')}`;
  }

  fail(violation: string): void {
    this.violation ??= violation;
  }

  onSend(reading: Pick<Reading, 'sensor' | 'n'>): void {
    this.sendings.set(nameOf(reading), (this.sendings.get(nameOf(reading)) ?? 0) + 1);
  }

  onResult(result: Reading, id: string): void {
    const name = nameOf(result);
    if (result.digest !== this.digests.get(name)) this.fail(`the result for ${name} is wrong`);
    if (!this.missing.delete(name)) this.repeats++;

    const ids = (this.idsOf.get(name) ?? new Set()).add(id);
    this.idsOf.set(name, ids);
    if (ids.size > this.sendings.get(name)!) this.fail(`${name} has the ids ${[...ids].join(' and ')}`);
    const owner = this.ownerOf.get(id) ?? name;
    if (owner !== name) this.fail(`${owner} and ${name} share the id ${id}`);
    this.ownerOf.set(id, name);
  }

  onTally({ key, count, sum }: Tally): void {
    const final = this.tallies.get(key)!;
    if (count < final.count) return;
    if (count > final.count || sum !== final.sum) this.fail(`tally ${key} has counted a reading too often`);
    this.missing.delete(`tally ${key}`);
  }

  onRejection(message: OutgoingMessage): void {
    const { payload, reason } = JSON.parse(message.payload as string) as { payload: string; reason: string };
    const reading = JSON.parse(Buffer.from(payload, 'base64').toString()) as Reading;
    const isExpected = reading.sensor === GARBAGE || this.unusable.has(nameOf(reading));
    if (!isExpected && !breaksKeyBy(reading) && !breaksRecount(reading))
      this.fail(`${nameOf(reading)} is sound, and was rejected because ${reason}`);
  }

  /** Input for a source to reject. It is sent once, and may be lost only until it is acknowledged. */
  nextGarbage(): Reading {
    return { sensor: GARBAGE, n: this.garbage++, digest: 0, padding: '' };
  }

  onGarbageAcknowledged(garbage: Reading): void {
    this.unusable.add(nameOf(garbage));
  }

  /** Says how the dead letters differ from what they must be in the end. None may ever be listed twice. */
  auditLetters(letters: readonly Letter[]): string | undefined {
    const names = letters.map(({ value }) => nameOf(decode<Reading>(value)));
    const twice = names.find((name, i) => names.indexOf(name) < i);
    if (twice) this.fail(`${twice} is in two dead letters`);
    const absent = [...this.unusable].filter((name) => !names.includes(name));
    if (absent.length > 0) return `there is no dead letter for ${absent.join(', ')}`;
    const sound = names.filter((name) => !this.unusable.has(name) && !name.startsWith(GARBAGE));
    return sound.length > 0 ? `${sound.join(', ')} stayed among the dead letters` : undefined;
  }

  private expectTally(key: string, reading: Reading): void {
    this.tallies.set(key, addTo(this.tallies.get(key), reading, key));
    this.missing.add(`tally ${key}`);
  }
}
