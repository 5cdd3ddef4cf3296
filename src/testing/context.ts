export { standInContext as testContext } from '../topology/stand-in-context.js';
