import type { IANAZone } from 'luxon';
import { luxon, memoized } from './on-demand.js';

const DAY_MS = 86_400_000;

/** Some offsets before 1972 have seconds, which the boundaries of stored windows leave out. */
const inWholeMinutes = (ms: number): number => ms - (ms % 60_000);

/** Turns wall-clock times into instants, by the rules of one IANA zone. */
export class TimeZone {
  /** `null` if there is no such zone. */
  static readonly named = memoized((name: string): TimeZone | null => {
    const zone = luxon().IANAZone.create(name);
    return zone.isValid ? new TimeZone(zone) : null;
  });

  /** A day's offset in ms, or `null` near a change of clocks. Asking the zone for each time is slow. */
  private readonly steadyOffset = memoized((day: number) => {
    const minutes = this.zone.offset((day - 1) * DAY_MS);
    return minutes === this.zone.offset((day + 2) * DAY_MS) ? inWholeMinutes(minutes * 60_000) : null;
  });

  private constructor(private readonly zone: IANAZone) {}

  /**
   * `wall` is what the clock shows, counted as if it were UTC. A time that a change of clocks skipped is read
   * by the old offset. One that occurs twice is the first, unless it arrives (`now`) around the second.
   */
  instantOf(wall: number, now: number): number {
    const offset = this.steadyOffset(Math.floor(wall / DAY_MS));
    if (offset !== null) return wall - offset;
    const [first = NaN, second = first] = luxon()
      .DateTime.fromMillis(Math.floor(wall), { zone: 'utc' })
      .setZone(this.zone, { keepLocalTime: true })
      .getPossibleOffsets()
      .map((time) => wall - inWholeMinutes(Math.floor(wall) - time.toMillis()));
    const shift = second - first;
    return now > second - shift / 2 && now < second + shift ? second : first;
  }
}

export const unknownZone = (name: string): string =>
  `${JSON.stringify(name)} is not a time zone: give an IANA name such as Europe/Berlin`;
