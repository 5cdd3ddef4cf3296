import { type Random, seededRandom } from '../../src/platform/random.js';

/** Seeded random choices. Every choice in a simulation is made here, so its seed decides them all. */
export class Dice {
  readonly random: Random;

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  chance(probability: number): boolean {
    return probability > 0 && this.random() < probability;
  }

  between(least: number, most: number): number {
    return least + (most - least) * this.random();
  }

  /** Both ends are possible. */
  integer(least: number, most: number): number {
    return Math.floor(this.between(least, most + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.integer(0, choices.length - 1)]!;
  }

  /** An independent sequence, whose use does not change this one. */
  fork(): Dice {
    return new Dice(this.integer(0, 2 ** 31));
  }
}
