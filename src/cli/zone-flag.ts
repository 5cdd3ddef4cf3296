import { InvalidArgumentError, Option } from 'commander';
import { TimeZone, unknownZone } from '../formats/time-zone.js';

function zoneName(name: string): string {
  if (TimeZone.named(name)) return name;
  throw new InvalidArgumentError(`${unknownZone(name)}.`);
}

export const timezoneOption = (): Option =>
  new Option('--timezone <zone>', 'the IANA zone of times that name none (default: UTC)').argParser(zoneName);
