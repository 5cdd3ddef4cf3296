import { setUp } from './setup.js';

setUp({ devTools: false });
await import('../dist/src/cli/main.js');
