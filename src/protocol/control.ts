// What the command line may ask of a live run: `POST /api/control/<command>`, with the argument and the result as JSON.
import type { LetterFilter } from '../stores/checkpoints/letter-reader.js';

export const CONTROL_PATH = '/api/control/';

export interface ReplayOutcome {
  replayed: number;
  /** Letters that are still listed, because they could not be delivered to their step. */
  left: { count: number; reason: string }[];
}

export interface Commands {
  replayLetters(filter: LetterFilter): Promise<ReplayOutcome>;
  purgeLetters(filter: LetterFilter): Promise<{ purged: number }>;
}
