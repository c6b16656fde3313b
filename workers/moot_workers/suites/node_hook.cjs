// Runs inside the sandbox, as each Node starts: notes the result of each test that node:test, Jest, Vitest or Mocha
// runs. `watch.py` describes the notes. Vitest also loads this file as a reporter.
'use strict';
const { appendFileSync, existsSync, mkdirSync, readFileSync, rmdirSync } = require('fs');
const path = require('path');
const Module = require('module');
const EventEmitter = require('events');
const { Readable } = require('stream');

const running = (pid) => path.join(__dirname, 'running', String(pid));
let claimed;

// A run that a test starts is that test's own business.
function claim() {
  if (claimed !== undefined) return claimed;
  try {
    for (let pid = String(process.pid); pid !== '0'; ) {
      if (existsSync(running(pid))) return (claimed = false);
      pid = readFileSync(`/proc/${pid}/stat`, 'latin1').split(')').pop().split(' ')[2];
    }
    mkdirSync(running(process.pid));
    process.on('exit', quietly(() => rmdirSync(running(process.pid))));
    return (claimed = true);
  } catch {
    return (claimed = false);
  }
}

// Whatever goes wrong here must not change how the tests end.
function quietly(work) {
  return function (...values) {
    try {
      work.apply(this, values);
    } catch {}
  };
}

// Two tests may have one name; the later ones are numbered.
function noting() {
  const seen = new Map();
  return (file, names, result) => {
    const place = file && path.relative('/work', file.replace(/^file:\/\//, ''));
    const id = [place, ...names].filter(Boolean).join(' > ');
    seen.set(id, (seen.get(id) || 0) + 1);
    const numbered = seen.get(id) > 1 ? `${id} #${seen.get(id)}` : id;
    if (claim()) appendFileSync(path.join(__dirname, 'notes'), `${result} ${JSON.stringify(numbered)}\n`);
  };
}

function before(object, method, listener) {
  const own = Object.hasOwnProperty.call(object, method) && object[method];
  const listen = quietly(listener);
  const value = function (...values) {
    listen.apply(this, values);
    return (own || Object.getPrototypeOf(object)[method]).apply(this, values);
  };
  Object.defineProperty(object, method, { value, writable: true, configurable: true });
}

// node:test is heard in the process that runs a file, whatever its parent's reporter.
function watchNodeTest() {
  const note = noting();
  const names = [];
  const child = Boolean(process.env.NODE_TEST_CONTEXT);
  const file = child ? process.argv[1] : undefined;
  let [first, failed] = [undefined, false];
  if (!child && process.execArgv.includes('--test') && !/isolation[= ]none/.test(process.execArgv.join(' '))) return;
  if (child && claim()) process.on('exit', quietly((code) => code && !failed && note(file, [], 'failed')));
  before(Readable.prototype, 'emit', function (type, data) {
    if (typeof type !== 'string' || !type.startsWith('test:') || this.constructor.name !== 'TestsStream') return;
    if ((first = first || this) !== this) return;
    if (type === 'test:enqueue' && data.name !== data.file && !existsSync(data.name)) claim();
    if (type === 'test:start') names.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') return;
    const skipped = [data.skip, data.todo].some((mark) => mark !== undefined && mark !== false);
    const result = skipped ? 'skipped' : type === 'test:pass' ? 'passed' : 'failed';
    failed = failed || result === 'failed';
    // A suite says nothing that its tests have not, unless it failed by itself.
    const { type: kind, error } = data.details || {};
    if (kind === 'suite' && (!error || error.failureType === 'subtestsFailed')) return;
    if (claimed) note(file || data.file, [...names.slice(0, data.nesting), data.name], result);
  });
}

function watchMocha() {
  const note = noting();
  const results = { pass: 'passed', fail: 'failed', pending: 'skipped' };
  let runner;
  before(EventEmitter.prototype, 'emit', function (type, test) {
    if (type === 'start' && !runner && /Runner$/.test(this.constructor.name) && claim()) runner = this;
    if (this !== runner || !Object.hasOwnProperty.call(results, type)) return;
    note(test.file || (test.parent && test.parent.file), test.titlePath(), results[type]);
  });
}

// Jest adds each file's result to its totals with one function.
function watchJest() {
  const load = Module._load;
  const add = quietly((result) => {
    const note = noting();
    if (result.testExecError) note(result.testFilePath, [], 'failed');
    for (const { ancestorTitles, title, status } of result.testResults) {
      note(result.testFilePath, [...ancestorTitles, title], ['passed', 'failed'].includes(status) ? status : 'skipped');
    }
  });
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request !== '@jest/test-result' || !claim()) return loaded;
    const addResult = (totals, result) => (add(result), loaded.addResult(totals, result));
    return Object.create(loaded, { addResult: { value: addResult, enumerable: true } });
  };
}

function watchVitest() {
  const given = process.argv.slice(2);
  if (given[0] === 'bench' || !claim()) return;
  const usual = given.some((word) => word.startsWith('--reporter')) ? [] : ['--reporter=default'];
  process.argv.splice(given.includes('--') ? given.indexOf('--') + 2 : Infinity, 0, ...usual, `--reporter=${__filename}`);
}

module.exports = class VitestReporter {
  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task));
  }

  onFinished(files) {
    const note = noting();
    const visit = (task, file, names) => {
      const { state, errors } = task.result || {};
      const result = { pass: 'passed', fail: 'failed' }[state] || 'skipped';
      if (!task.tasks || (errors && errors.length)) note(file, names, result);
      for (const inner of task.tasks || []) visit(inner, file, [...names, inner.name]);
    };
    claimed = true; // only a run that has the claim is given this reporter
    for (const file of files || []) quietly(visit)(file, file.filepath, []);
  }
};

const LOADED = Symbol.for('moot.watch');
if (!process[LOADED] && require('worker_threads').isMainThread) {
  process[LOADED] = true;
  const program = process.argv[1] || '';
  if (/\/vitest(\.mjs)?$/.test(program)) watchVitest();
  else if (/\/(jest|jest-cli\/bin\/jest|react-scripts\/scripts\/test)(\.js)?$/.test(program)) watchJest();
  else if (/\/(_?mocha(\.js)?|mocha\/lib\/cli\/cli(\.c?js)?)$/.test(program)) watchMocha();
  else watchNodeTest();
}
