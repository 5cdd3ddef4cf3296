const DAY_MS = 86_400_000;
const MAX_CACHED_DAYS = 4096;

/** Turns wall-clock times into instants, by the rules of one IANA zone. */
export class TimeZone {
  private static readonly known = new Map<string, TimeZone>();
  /** For each day, the offsets in force a day before it and a day after it. Asking Intl is slow. */
  private readonly days = new Map<number, [before: number, after: number]>();

  private constructor(private readonly format: Intl.DateTimeFormat) {}

  /** `undefined` if there is no such zone. */
  static named(name: string): TimeZone | undefined {
    let zone = TimeZone.known.get(name);
    if (zone) return zone;
    try {
      zone = new TimeZone(new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' }));
    } catch {
      return undefined;
    }
    TimeZone.known.set(name, zone);
    return zone;
  }

  /**
   * `wall` is what the clock shows, counted as if it were UTC. A time that a change of clocks skipped is read
   * by the old offset. One that occurs twice is the first, unless it arrives (`now`) around the second.
   */
  instantOf(wall: number, now: number): number {
    const [before, after] = this.offsetsAround(Math.floor(wall / DAY_MS));
    const byOld = wall - before;
    const byNew = wall - after;
    if (before === after || this.offsetAt(byNew) !== after) return byOld;
    if (this.offsetAt(byOld) !== before) return byNew;
    const shift = byNew - byOld;
    return now > byNew - shift / 2 && now < byNew + shift ? byNew : byOld;
  }

  private offsetsAround(day: number): [number, number] {
    let offsets = this.days.get(day);
    if (!offsets) {
      if (this.days.size >= MAX_CACHED_DAYS) this.days.clear();
      offsets = [this.offsetAt((day - 1) * DAY_MS), this.offsetAt((day + 2) * DAY_MS)];
      this.days.set(day, offsets);
    }
    return offsets;
  }

  private offsetAt(instant: number): number {
    const [, sign, hours = 0, minutes = 0] = /GMT([+−-])(\d+):(\d+)/.exec(this.format.format(instant)) ?? [];
    return (sign === '+' ? 1 : -1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  }
}

export const unknownZone = (name: string): string =>
  `${JSON.stringify(name)} is not a time zone: give an IANA name such as Europe/Berlin`;
