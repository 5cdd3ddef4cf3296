const fourDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 4 });
const threeDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const twoDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const threeDecimals = new Intl.NumberFormat('en', { maximumFractionDigits: 3 });
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const timeOfDay = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' });
const dayOfYear = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric' });

export const UNKNOWN = '–';

export const count = (value: number): string => whole.format(value);
export const plural = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const clock = (time: number): string => timeOfDay.format(time);
export const day = (time: number): string => dayOfYear.format(time);

/** The time of day, and the day too unless that is the day of `now`. */
export function moment(time: number, now: number): string {
  if (Number.isNaN(new Date(time).getTime())) return UNKNOWN;
  return day(time) === day(now) ? clock(time) : `${day(time)}, ${clock(time)}`;
}

export function rate(perSecond: number): string {
  if (perSecond < 0.005) return '0/s';
  if (perSecond < 10) return `${twoDigits.format(Number(perSecond.toFixed(2)))}/s`;
  return `${compact.format(Math.round(perSecond)).replace('K', 'k')}/s`;
}

export function percent(share: number): string {
  return share > 0 && share < 0.005 ? '<1%' : `${Math.round(share * 100)}%`;
}

export function duration(ms: number | null): string {
  if (ms === null) return UNKNOWN;
  if (ms < 0.0005) return '0';
  if (ms < 0.0995) return `${Math.round(ms * 1000)} µs`;
  if (ms < 1) return `${twoDigits.format(ms)} ms`;
  if (ms < 999.5) return `${threeDigits.format(ms)} ms`;
  return ms < 120_000 ? `${threeDigits.format(ms / 1000)} s` : age(ms);
}

export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export function size(bytes: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let unit = 0;
  while (bytes / 1024 ** unit >= 999.5 && unit < units.length - 1) unit++;
  return `${threeDigits.format(bytes / 1024 ** unit)} ${units[unit]}`;
}

export function quantity(value: number): string {
  const magnitude = Math.abs(value);
  if (magnitude >= 1e15 || (magnitude > 0 && magnitude < 1e-4)) return value.toExponential(2);
  return (magnitude < 1 ? fourDigits : threeDecimals).format(value);
}

/** SenML's names for the units that people know by a symbol. */
const SYMBOLS = new Map([
  ['Cel', '°C'],
  ['deg', '°'],
  ['Ohm', 'Ω'],
  ['m2', 'm²'],
  ['m3', 'm³'],
]);

export function withUnit(value: number | string | boolean, unit?: string): string {
  const text = typeof value === 'number' ? quantity(value) : String(value);
  return unit ? `${text} ${SYMBOLS.get(unit) ?? unit}` : text;
}

/** A payload as text if it is UTF-8, perhaps cut short, and otherwise in hex. */
export function payload(base64: string): string {
  const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  const text = new TextDecoder().decode(bytes, { stream: true });
  if (!/\uFFFD|[^\P{Cc}\t\r\n]/u.test(text)) return text;
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join(' ');
}
