// Polls the status, and shows the view that the address names.
import {call, nounOf, PARKED} from './api.js';
import {chart, tiers} from './charts.js';
import {$, fill, h, number, plural, update} from './dom.js';
import {letters} from './letters.js';

const READY = 0, DEAD = 1, SPAN = 5 * 60000;
const state = {groups: [], delayed: [], parked: 0, points: [], readOnly: true};
let view, timer, polling;

const sum = numbers => numbers.reduce((a, b) => a + b, 0);
const link = group => '#' + new URLSearchParams({group});

// series is one group's, or without a name the sum of all.
const series = (which, group) => state.points.map(p => [p.at,
  sum(Object.entries(p.groups).filter(([name]) => group ? name === group : name !== PARKED).map(([, counts]) => counts[which]))]);

function chartCard(title, which, group) {
  const figure = h('b.figure'), plot = h('div');
  return {
    element: h('section.card', {}, h('div.head', {}, h('h2', {}, title), figure), plot),
    draw() {
      const values = series(which, group);
      update(figure, number(values.at(-1)?.[1] ?? 0));
      fill(plot, chart(values, which === DEAD ? 'dead' : 'ready'));
    },
  };
}

// Rows are kept between polls, so that a click or the focus is not lost to a redraw.
function groupRow(name) {
  const [patterns, consumers, ready, dead] = [h('small.mono'), h('span.num'), h('b'), h('b')];
  const [readyPlot, deadPlot] = [h('div'), h('div')];
  return {
    element: h('a.row', {href: link(name)}, h('span.name', {}, h('b', {}, name === PARKED ? 'Parked' : name), patterns),
      consumers, h('span.trend', {}, readyPlot, ready), h('span.trend', {}, deadPlot, dead)),
    draw(g) {
      update(patterns, g.patterns?.join('  ') ?? '');
      update(dead, number(g.dead));
      dead.className = g.dead ? 'bad' : 'muted';
      fill(deadPlot, chart(series(DEAD, name), g.dead ? 'dead' : 'calm', true));
      if (name === PARKED) return;
      update(consumers, g.consumers ? number(g.consumers) : 'none');
      consumers.classList.toggle('warn', !g.consumers);
      update(ready, number(g.ready));
      fill(readyPlot, chart(series(READY, name), 'ready', true));
    },
  };
}

function overview() {
  const cards = [chartCard('Backlog', READY), chartCard('Dead letters', DEAD)];
  const [verdict, waiting, picture, table] = [h('p.muted'), h('b.figure'), h('div'), h('div')];
  let rows = [], names;
  return {
    element: [
      h('div.title', {}, h('h1', {}, 'Overview'), verdict),
      h('div.pair', {}, cards.map(c => c.element)),
      h('section.card.flush', {}, h('div.row.labels', {}, h('span', {}, 'Group'), ['Consumers', 'Ready', 'Dead'].map(t => h('span.num', {}, t))), table),
      h('section.card', {}, h('div.head', {}, h('div', {}, h('h2', {}, 'Waiting'), h('small', {}, 'Retries and scheduled messages, by where they wait')), waiting), picture),
    ],
    draw() {
      const failing = state.groups.filter(g => g.dead).length;
      update(verdict, state.groups.length ? `${plural(state.groups.length, 'group')}, ${failing ? number(failing) : 'none'} with dead letters` : '');
      const all = state.parked ? [...state.groups, {name: PARKED, dead: state.parked, patterns: ['nowhere to go']}] : state.groups;
      if (names !== (names = all.map(g => g.name).join('\n'))) {
        rows = all.map(g => groupRow(g.name));
        fill(table, rows.length ? rows.map(r => r.element) : h('p.empty', {}, h('b', {}, 'No groups yet'), 'A group appears here once a service has declared it.'));
      }
      rows.forEach((row, i) => row.draw(all[i]));
      cards.forEach(c => c.draw());
      update(waiting, number(sum(state.delayed.map(d => d.count))));
      const scrolled = picture.firstElementChild?.scrollLeft ?? 0;
      fill(picture, tiers(state.delayed)).firstElementChild.scrollLeft = scrolled;
    },
  };
}

function groupView(group) {
  const parked = group === PARKED;
  const cards = parked ? [] : [chartCard('Backlog', READY, group), chartCard('Dead letters', DEAD, group)];
  const about = h('p.muted'), list = letters(group, state.readOnly, poll);
  return {
    element: [
      h('div.title', {}, h('h1', {}, h('a', {href: '#'}, 'Overview'), h('span.muted', {}, ' / '), parked ? 'Parked' : group), about),
      !parked && h('div.pair', {}, cards.map(c => c.element)), list.element,
    ],
    draw() {
      const g = state.groups.find(g => g.name === group);
      update(about, parked ? `${plural(state.parked, nounOf(group))}. A replay routes them afresh.`
        : g ? [...g.patterns ?? [], plural(g.consumers, 'consumer')].join(' · ') : '');
      cards.forEach(c => c.draw());
      list.count(parked ? state.parked : g?.dead);
    },
    leave: list.leave,
  };
}

function route() {
  view?.leave?.();
  $('letter').close();
  const group = new URLSearchParams(location.hash.slice(1)).get('group');
  view = group ? groupView(group) : overview();
  fill($('view'), view.element);
  view.draw();
}

async function poll() {
  if (polling) return;
  polling = true;
  clearTimeout(timer);
  let notes = [], failure;
  try {
    const {status, points, error, read_only} = await call('GET', 'status', {since: state.points.at(-1)?.at ?? 0}, AbortSignal.timeout(30000));
    const all = [...state.points, ...points];
    Object.assign(state, {
      groups: status.groups ?? [], delayed: status.delayed ?? [], parked: status.parked, readOnly: read_only,
      points: all.filter(p => p.at >= all.at(-1).at - SPAN),
    });
    [notes, failure] = [status.notes ?? [], error];
    $('mode').hidden = !read_only;
  } catch (error) {
    failure = error.message;
  }
  polling = false;
  timer = setTimeout(() => document.hidden || poll(), 1100);
  $('live').className = failure ? 'live down' : 'live up';
  update($('live'), failure ? 'Not updating' : 'Live');
  fill($('notes'), failure && h('p.note.failed', {}, `The status is unavailable: ${failure}. Trying again.`), notes.map(n => h('p.note', {}, n)));
  if (view) view.draw();
  else if (!failure || state.points.length) route();
}

if (location.search) history.replaceState(null, '', location.pathname + location.hash); // The token is in a cookie by now.
addEventListener('hashchange', () => view && route());
document.addEventListener('visibilitychange', () => document.hidden || poll());
poll();
