// Street scenes for simulated cameras: drawn as SVG, with the grain of a sensor added to the pixels.
import { seededRandom } from 'freshet';
import type { SharpFunction } from '../media/sharp.js';

export interface FrameSize {
  width: number;
  height: number;
}

type Between = (min: number, max: number) => number;

/** Scenes are drawn at this size, and scaled. */
const WIDTH = 1280;
const HEIGHT = 720;
const GRAIN_LEVELS = 6;
/** A prime, so that the grain makes no pattern across rows. */
const GRAIN_LENGTH = 65_521;

const hsl = (hue: number, saturation: number, light: number) => `hsl(${hue},${saturation}%,${light}%)`;
const rect = (x: number, y: number, width: number, height: number, fill: string) =>
  `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${fill}"/>`;
const ellipse = (x: number, y: number, rx: number, ry: number, fill: string) =>
  `<ellipse cx="${x}" cy="${y}" rx="${rx}" ry="${ry}" fill="${fill}"/>`;
const repeat = (count: number, draw: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => draw(index)).join('');

function gradient(id: string, top: string, bottom: string): string {
  const stops = `<stop stop-color="${top}"/><stop offset="1" stop-color="${bottom}"/>`;
  return `<linearGradient id="${id}" x2="0" y2="1">${stops}</linearGradient>`;
}

function building(between: Between, x: number, ground: number): string {
  const [columns, floors] = [between(3, 5), between(2, 6)];
  const top = ground - floors * 54 - 24;
  const [hue, light] = [between(10, 50), between(38, 72)];
  const window = (n: number) =>
    rect(
      x + 16 + (n % columns) * 44,
      top + 20 + Math.floor(n / columns) * 54,
      26,
      32,
      hsl(210, 22, between(20, 48)),
    );
  return (
    rect(x, top, columns * 44 + 14, ground - top, hsl(hue, between(8, 32), light)) +
    rect(x - 4, top - 8, columns * 44 + 22, 10, hsl(hue, 12, light - 20)) +
    repeat(columns * floors, window)
  );
}

function tree(between: Between, ground: number): string {
  const x = between(0, WIDTH);
  const leaves = () =>
    ellipse(
      x + between(-38, 38),
      ground - between(55, 135),
      between(8, 20),
      between(7, 16),
      hsl(between(85, 125), 36, between(20, 36)),
    );
  return rect(x - 5, ground - 70, 10, 90, hsl(28, 30, 22)) + repeat(36, leaves);
}

function street(between: Between): string {
  const ground = between(400, 450);
  const cloud = () =>
    ellipse(between(0, WIDTH), between(20, 200), between(120, 280), between(25, 60), 'url(#cloud)');
  return [
    gradient('sky', hsl(between(200, 220), between(25, 60), 58), hsl(205, 30, 88)),
    gradient('road', hsl(220, 4, 44), hsl(220, 5, 28)),
    '<radialGradient id="cloud"><stop stop-color="#fff"/><stop offset="1" stop-color="#fff" stop-opacity="0"/></radialGradient>',
    rect(0, 0, WIDTH, ground, 'url(#sky)'),
    repeat(4, cloud),
    rect(0, ground, WIDTH, 50, hsl(40, 8, 62)),
    rect(0, ground + 50, WIDTH, HEIGHT, 'url(#road)'),
    repeat(8, (n) => rect(n * 170 + 20, 596, 90, 7, '#d8d8d0')),
    repeat(6, (n) => building(between, n * 225 + between(-40, 0), ground)),
    repeat(5, () => tree(between, ground)),
  ].join('');
}

function car(x: number, y: number, paint: string): string {
  const body = `<path d="M0 0v-28l38-8l28-30h78l30 30l22 6v30z" fill="${paint}"/>`;
  const glass = '<path d="M50-37l20-23h70l22 23z" fill="#2c3a46"/>';
  const wheels = repeat(
    2,
    (n) => ellipse(42 + n * 112, 0, 18, 18, '#161616') + ellipse(42 + n * 112, 0, 8, 8, '#999'),
  );
  return `<g transform="translate(${x} ${y})">${ellipse(98, 14, 112, 9, '#0005')}${body}${glass}${wheels}</g>`;
}

/** `phase`, from 0 to 1, is how far the cars have driven across. */
function sceneSvg(seed: number, phase: number, { width, height }: FrameSize): string {
  const random = seededRandom(seed);
  const between: Between = (min, max) => min + Math.floor(random() * (max - min + 1));
  const lane = (n: number) =>
    car(
      ((random() + phase) % 1) * WIDTH - 100,
      560 + n * 115,
      hsl(between(0, 359), between(10, 55), between(30, 65)),
    );
  const size = `width="${width}" height="${height}" viewBox="0 0 ${WIDTH} ${HEIGHT}" preserveAspectRatio="xMidYMid slice"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size}>${street(between)}${repeat(2, lane)}</svg>`;
}

function addGrain(rgba: Buffer, seed: number): void {
  const random = seededRandom(seed);
  const grain = new Int8Array(GRAIN_LENGTH).map(() => (random() - random()) * GRAIN_LEVELS);
  const samples = new Uint8ClampedArray(rgba.buffer, rgba.byteOffset, rgba.length);
  for (let at = 0, pixel = 0; at < samples.length; at += 4, pixel++) {
    const offset = grain[pixel % GRAIN_LENGTH]!;
    samples[at]! += offset;
    samples[at + 1]! += offset;
    samples[at + 2]! += offset;
  }
}

/** A high-quality JPEG, as a camera's snapshot is. It is cheap to decode, so the codecs' own costs show. */
export async function renderFrame(
  sharp: SharpFunction,
  seed: number,
  phase: number,
  size: FrameSize,
): Promise<Buffer> {
  const svg = Buffer.from(sceneSvg(seed, phase, size));
  const rgba = await sharp(svg).ensureAlpha().raw().toBuffer();
  addGrain(rgba, seed + phase * 1_000);
  return sharp(rgba, { raw: { ...size, channels: 4 } })
    .jpeg({ quality: 95, optimiseCoding: false })
    .toBuffer();
}
