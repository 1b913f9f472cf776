// Importing: choosing files, following an import, and the list of past ones.
import {get, Problem, send, withoutIdNumbers} from '../core/api.js';
import {count, counted, listed, when} from '../core/format.js';
import {language, say, t} from '../core/language.js';
import {go, href, pageSignal, redraw} from '../core/router.js';
import {DEFAULT_ITEM, refreshHospitals} from '../core/session.js';
import {keepPreviews, previews} from '../core/storage.js';
import {action, ask, downloadButton} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {live} from '../ui/loading.js';
import {column, table} from '../ui/table.js';
import {aside, badge, button, card, empty, failure, heading, link, notice} from '../ui/widgets.js';
import {rememberedView} from './remembered.js';
import {reportView} from './report.js';
import {run, settingsView} from './settings.js';

const POLL_MS = 300;

const STATES = {
  uploaded: ['已上传', 'Uploaded'],
  previewed: ['预览，尚未写入', 'Preview: nothing is stored yet'],
  running: ['进行中', 'Running'],
  done: ['已完成', 'Done'],
  failed: ['失败', 'Failed'],
  interrupted: ['已中断', 'Interrupted'],
  undoing: ['正在撤销', 'Undoing'],
  undone: ['已撤销', 'Undone'],
  undo_interrupted: ['撤销已中断', 'Undo interrupted'],
};

const PHASES = {
  waiting: ['排队中', 'Waiting for its turn'],
  reading: ['正在读取', 'Reading'],
  storing: ['正在写入', 'Storing'],
  listing_rejects: ['正在整理退回的行', 'Listing rejected rows'],
  undoing: ['正在撤销', 'Undoing'],
};

/** @type {Record<string, Tone>} */
const TONES = {
  done: 'good',
  failed: 'bad',
  interrupted: 'warn',
  undo_interrupted: 'warn',
  undone: 'plain',
};

/** @param {Row} job */
const stateBadge = ({state, dry_run}) =>
  dry_run && state === 'failed'
    ? badge('warn', t('有待解决，尚未写入', 'To be settled: nothing is stored yet'))
    : badge(TONES[state] ?? 'info', say(STATES, state));

/** @param {File[]} files */
async function upload([first, ...others]) {
  /** @param {File} file */
  const nameOf = (file) => withoutIdNumbers(file.name);
  const {import: id} = await send('POST', '/v1/imports', {
    file: first,
    params: {hold: true, name: nameOf(first)},
  });
  for (const file of others)
    await send('POST', `/v1/imports/${id}/files`, {file, params: {name: nameOf(file)}});
  keepPreviews([id, ...previews()]);
  await run(id, {}, true);
  go(href(`import/${id}`));
}

function dropZone() {
  const status = h('div');
  /** @param {FileList | null | undefined} list */
  async function take(list) {
    const files = [...(list ?? [])];
    picker.value = '';
    if (!files.length) return;
    fill(status, h('p', {class: 'loading', role: 'status'}, t('正在上传…', 'Uploading…')));
    await upload(files).catch((error) => fill(status, failure(error)));
  }
  const picker = h('input', {
    type: 'file',
    multiple: true,
    class: 'unseen',
    onchange: () => take(picker.files),
  });
  const zone = h(
    'label',
    'drop',
    picker,
    h('strong', '', t('把文件拖到这里，或点击选择', 'Drop files here, or click to choose')),
    aside(
      t(
        'Excel、CSV 或 JSON。先预览，确认后才会写入。',
        'Excel, CSV or JSON. You see a preview before anything is stored.',
      ),
    ),
  );
  zone.addEventListener('dragover', (event) => event.preventDefault());
  zone.addEventListener('drop', (event) => {
    event.preventDefault();
    take(event.dataTransfer?.files);
  });
  return [zone, status];
}

/** @param {Row} job */
const isPending = (job) => job.dry_run || job.state === 'uploaded';

/** The server lists only the imports that have run, so the tab keeps the numbers of the rest. */
async function waitingPreviews() {
  /** @param {unknown} error */
  function unlessGone(error) {
    if (!(error instanceof Problem && error.status === 404)) throw error;
    return {};
  }
  const found = await Promise.all(
    previews().map((id) => get(`/v1/imports/${id}`).catch(unlessGone)),
  );
  /** @type {Row[]} */
  const jobs = found.filter(isPending);
  keepPreviews(jobs.map((job) => job.import));
  /** @param {Row} job */
  const discard = (job) => send('DELETE', `/v1/imports/${job.import}/files`).then(redraw);
  return (
    jobs.length > 0 &&
    card(
      t('尚未确认的预览', 'Previews that are waiting'),
      table(
        [
          column(
            t('文件', 'Files'),
            (job) => link(listed(job.files), href(`import/${job.import}`)),
            'main',
          ),
          column(t('时间', 'Started'), (job) => when(job.started)),
          column('', (job) => action(t('放弃', 'Discard'), () => discard(job), 'small'), 'actions'),
        ],
        jobs,
      ),
    )
  );
}

async function pastImports() {
  const {imports} = await get('/v1/imports');
  if (!imports.length) return empty(t('还没有导入过文件', 'Nothing has been imported yet'));
  return table(
    [
      column(
        t('文件', 'Files'),
        (job) => [
          link(listed(job.files) || `#${job.import}`, href(`import/${job.import}`)),
          aside(`#${job.import} · ${job.author}`),
        ],
        'main',
      ),
      column(t('时间', 'Started'), (job) => when(job.started)),
      column(t('状态', 'State'), stateBadge),
      column(t('新增', 'Created'), (job) => count(job.created), 'number'),
      column(t('重复', 'Duplicate'), (job) => count(job.duplicate), 'number'),
      column(t('退回', 'Rejected'), (job) => count(job.rejected), 'number'),
    ],
    imports,
  );
}

/** Shows its progress until it has none. @param {string} id @param {HTMLElement} region */
async function follow(id, region) {
  const signal = pageSignal();
  const [phase, bar] = [
    h('strong', {role: 'status'}),
    h('progress', {'aria-label': t('进度', 'Progress')}),
  ];
  const view = card(
    null,
    h(
      'div',
      'stack',
      phase,
      bar,
      h(
        'div',
        'actions',
        action(t('停止', 'Stop'), () => send('POST', `/v1/imports/${id}/stop`)),
      ),
    ),
  );
  for (;;) {
    const job = await get(`/v1/imports/${id}`);
    if (!job.progress || signal.aborted) return job;
    const {done, total, rows} = job.progress;
    fill(
      phase,
      say(PHASES, job.progress.phase),
      rows > 0 && t(`，${count(rows)} 行`, `, ${counted(rows, 'row')}`),
    );
    if (total) bar.value = done / total;
    if (!view.isConnected) fill(region, view);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/** @param {Row} job @param {string} [title] */
function undoButton(job, title = t('撤销导入', 'Undo the import')) {
  const hasStored = job.created + job.corrected + job.duplicate + (job.updated ?? 0) > 0;
  const mayUndo =
    ['done', 'undo_interrupted', 'interrupted'].includes(job.state) ||
    (job.state === 'failed' && hasStored);
  return (
    !job.dry_run &&
    mayUndo &&
    button(title, () =>
      ask(
        title,
        h(
          'p',
          '',
          t(
            '本次新增的记录将作废，本次更正的记录将还原；此后改动过的记录不受影响。',
            'Records that it created are voided, and those that it corrected go back. Any changed since stay as they are.',
          ),
        ),
        () =>
          send('POST', `/v1/imports/${job.import}/undo`).then(() =>
            go(href(`import/${job.import}`)),
          ),
      ),
    )
  );
}

/**
 * Records that another import also sent stay until that is undone too.
 * @param {Row} job
 */
async function sharersNotice(job) {
  if (!job.undo?.shared_with?.length) return null;
  const {imports} = await get('/v1/imports');
  /** @type {Row[]} */
  const others = imports.filter(
    (/** @type {Row} */ other) =>
      job.undo.shared_with.includes(other.import) && other.state !== 'undone',
  );
  return others.map((other) => {
    const name = link(`#${other.import} ${listed(other.files)}`, href(`import/${other.import}`));
    return notice(
      'warn',
      t(
        '有记录仍然保留，因为另一次导入也包含它们',
        'Some records stay, because another import also sent them',
      ),
      h('p', '', name, ' ', when(other.started)),
      undoButton(other, t(`一并撤销 #${other.import}`, `Undo #${other.import} as well`)),
    );
  });
}

/** @param {string} id */
function oneImport(id) {
  const progress = h('div');
  return [
    progress,
    live(async (reload) => {
      const job = await follow(id, progress).finally(() => fill(progress));
      if (job.state === 'done') await refreshHospitals();
      return [
        heading(
          listed(job.files),
          [stateBadge(job), ' ', when(job.started)],
          job.state === 'previewed' &&
            action(
              t('确认导入', 'Import now'),
              () => run(job.import, job.settings, false).then(redraw),
              'primary',
            ),
          undoButton(job),
          link(t('返回', 'Back'), href('import'), 'button'),
        ),
        await sharersNotice(job),
        reportView(job, isPending(job) && settingsView(job, reload)),
      ];
    }),
  ];
}

/** @param {Place} place */
export const importPage = ({part}) =>
  part
    ? oneImport(part)
    : [
        heading(
          t('导入', 'Import'),
          t(
            '同一文件导入多次，也不会产生重复记录。',
            'Importing a file again stores nothing twice.',
          ),
          downloadButton(
            t('下载空白模板', 'Blank template'),
            `${t('随访模板', 'follow-up')}.xlsx`,
            `/v1/datasets/${DEFAULT_ITEM}/template`,
            {labels: language},
          ),
        ),
        dropZone(),
        live(waitingPreviews),
        card(t('导入记录', 'Past imports'), live(pastImports)),
        live(rememberedView),
      ];
