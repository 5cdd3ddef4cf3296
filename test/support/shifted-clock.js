// Load with --import, to move a process's calendar by CLOCK_SHIFT_MS.
const shiftMs = Number(process.env.CLOCK_SHIFT_MS);
const { now } = Date;
Date.now = () => now() + shiftMs;
Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + shiftMs });
