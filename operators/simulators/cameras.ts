import { z, type Simulator } from 'freshet';
import { loadSharp } from '../media/sharp.js';
import { renderFrame } from './camera-scenes.js';

/** Each camera repeats this many frames, which are drawn when first needed. */
const FRAMES_EACH = 3;
const MAX_CAMERAS = 256;
/** Their topics hash to six different tasks of a step that has six. */
const PLACES = ['yard', 'garage', 'park', 'station', 'roof', 'gate'];

const settings = z.strictObject({
  /** Frames a second, from all cameras together. */
  rate: z.number().positive().default(12),
  cameras: z.int().min(1).max(MAX_CAMERAS).default(6),
  width: z.int().min(16).max(8_192).default(1_280),
  height: z.int().min(16).max(8_192).default(720),
});

/** Street cameras that take turns to send a JPEG on `cameras/yard`, `cameras/garage` and so on. */
export function cameras(options: z.input<typeof settings> = {}): Simulator {
  const checked = settings.safeParse(options);
  if (!checked.success)
    throw new Error(`bad option of cameras: ${z.prettifyError(checked.error).replace(/\s+/g, ' ')}`);
  const { rate, cameras: count, ...size } = checked.data;

  return {
    rate,
    start(seed) {
      const frames: Promise<Uint8Array>[] = [];
      let sent = 0;
      return async () => {
        const turn = sent++ % (count * FRAMES_EACH);
        const camera = turn % count;
        const phase = Math.floor(turn / count) / FRAMES_EACH;
        frames[turn] ??= loadSharp().then((sharp) =>
          renderFrame(sharp, seed * MAX_CAMERAS + camera, phase, size),
        );
        return { topic: `cameras/${PLACES[camera] ?? `cam${camera + 1}`}`, payload: await frames[turn] };
      };
    },
  };
}
