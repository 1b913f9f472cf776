// A form that is being filled in: its draft, its warning, saving it and printing it.
import {Problem} from '../core/api.js';
import {dotted} from '../core/format.js';
import {label, t} from '../core/language.js';
import {go, href, pageSignal, redraw} from '../core/router.js';
import {session} from '../core/session.js';
import {draft, dropDraft, keepDraft} from '../core/storage.js';
import {isPending} from '../patient/care.js';
import {isSuperseded, supersededNotice} from '../patient/restore.js';
import {pendingText} from '../roster/requests.js';
import {dialog, submit, toast} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {button, failure, link, notice, printButton} from '../ui/widgets.js';
import {criticalWarning} from './critical.js';
import {fieldSet} from './fields.js';
import {paper} from './paper.js';
import {addShortcuts, numberIn} from './shortcuts.js';

/**
 * @typedef {object} Task
 * @property {string} key tells this form's draft from others
 * @property {Dataset} dataset
 * @property {Row} values what it starts with
 * @property {Row} fixed fields that are sent, but not shown
 * @property {Row} [patient] the summary of a known patient
 * @property {Row} [last] their last record of this item
 * @property {Row} [carried] the values that came from it
 * @property {(record: Row, params: Params) => Promise<Row>} save
 * @property {Child} [footer]
 */

/** @param {Row} record */
const readingOf = (record) => ({
  systolic: numberIn(record.systolic),
  diastolic: numberIn(record.diastolic),
});

/** @param {Dataset} dataset @param {Finding[]} findings */
const findingLines = (dataset, findings) =>
  findings.map((finding) => {
    const field = dataset.fields.find(({name}) => name === finding.field);
    return h('p', '', dotted(field && label(field), finding.message));
  });

/** A critical pressure or a doubt has to be acknowledged. @param {Task} task @param {Row} record @param {Row} outcome */
function announceSaved({dataset}, record, {status, id, patient, alert, warnings}) {
  const text =
    status === 'duplicate'
      ? t('这条记录已保存过，没有重复添加', 'It was saved already, and is not added twice')
      : t('已保存', 'Saved');
  const moveOn = () => go(href(status === 'corrected' ? `record/${id}` : `patient/${patient}`));
  if (!alert && !warnings.length) {
    toast(text);
    moveOn();
    return;
  }
  const pending = isPending({warnings});
  const doubts = warnings.filter((/** @type {Finding} */ one) => !isPending({warnings: [one]}));
  const box = dialog(
    pending ? t('已发出申请', 'Your request is sent') : text,
    h(
      'div',
      'stack',
      criticalWarning(readingOf(record)),
      pending && notice('warn', pendingText()),
      doubts.length > 0 &&
        notice('warn', t('请核对', 'Please check'), findingLines(dataset, doubts)),
      h(
        'div',
        'actions',
        button(t('知道了', 'Understood'), () => box.close(), 'primary'),
      ),
    ),
  );
  box.addEventListener('close', moveOn);
}

/** @param {Problem} problem @param {Child} elsewhere findings that have no field to stand beside @param {() => void} keepBoth */
function refusal(problem, elsewhere, keepBoth) {
  if (problem.status === 0) {
    return notice(
      'bad',
      t('网络不通，尚未确认保存', 'No answer came, so it may not be saved'),
      h(
        'p',
        '',
        t(
          '所填内容都还在。网络恢复后请再按一次保存，不会重复记录。',
          'All that you typed is kept. Save again when the network is back: it will not be stored twice.',
        ),
      ),
    );
  }
  if (problem.status === 409 && problem.body.id) {
    return notice(
      'warn',
      t(
        '这位患者在同一时间已有一条不同的记录',
        'This patient has a different record at the same time',
      ),
      elsewhere,
      h(
        'div',
        'actions',
        link(
          t('查看或更正那一条', 'See or correct that one'),
          href(`record/${problem.body.id}`),
          'button small',
        ),
        button(t('两条都保留', 'Keep both'), keepBoth, 'small'),
      ),
    );
  }
  if (problem.status !== 422 || !problem.findings.length) return failure(problem);
  return notice(
    'bad',
    t('尚未保存：请修改标出的内容', 'Not saved: mend what is marked'),
    elsewhere,
  );
}

/** @param {Task} task @param {ReturnType<typeof fieldSet>} fields @param {HTMLElement} outcome @param {() => void} saved */
function saver(task, fields, outcome, saved) {
  const signal = pageSignal();
  let isSaving = false;
  /** @param {Params} params */
  async function save(params) {
    if (isSaving) return;
    isSaving = true;
    fill(outcome, h('p', {class: 'muted', role: 'status'}, t('正在保存…', 'Saving…')));
    const record = {...task.fixed, ...fields.read()};
    try {
      const reply = await task.save(record, params);
      fill(outcome);
      if (isSuperseded(reply)) {
        fill(outcome, supersededNotice(reply));
      } else {
        saved();
        if (!signal.aborted || reply.alert) announceSaved(task, record, reply);
      }
    } catch (error) {
      const keepBoth = () => save({on_conflict: 'keep'});
      fill(
        outcome,
        error instanceof Problem
          ? refusal(error, findingLines(task.dataset, fields.blame(error.findings)), keepBoth)
          : failure(error),
      );
    }
    isSaving = false;
  }
  return () => save({});
}

/** @param {string} key */
function restoredNotice(key) {
  const startAfresh = () => {
    dropDraft(key);
    redraw();
  };
  return notice(
    'info',
    t('已恢复上次未保存的内容', 'What you had typed is restored'),
    button(t('清空重填', 'Start afresh'), startAfresh, 'small'),
  );
}

/** @param {HTMLInputElement} everything */
function toolbar(everything) {
  const keys = t(
    'Enter 下一项 · 数字键选择 · Ctrl+Enter 保存',
    'Enter: next · digits: choose · Ctrl+Enter: save',
  );
  return h(
    'div',
    'actions',
    submit(t('保存', 'Save')),
    printButton(),
    h('label', 'check', everything, t('显示全部字段', 'All fields')),
    h('small', 'muted keys', keys),
  );
}

/** @param {Task} task */
export function editor(task) {
  const {dataset, fixed, last = {}, carried = {}} = task;
  const key = `${session.self.id} ${task.key}`;
  const restored = draft(key);
  const omit = [...Object.keys(fixed), ...(task.patient ? ['name', 'sex', 'birth_date'] : [])];
  const fields = fieldSet(dataset, {values: restored ?? task.values, last, carried, omit});
  const [warning, outcome, sheet] = [h('div'), h('div', 'outcome'), h('div', 'print-only')];
  const warn = () => {
    const next = criticalWarning(readingOf(fields.read()));
    if (next?.textContent !== warning.textContent) fill(warning, next);
  };
  const save = saver(task, fields, outcome, () => dropDraft(key));
  const everything = h('input', {
    type: 'checkbox',
    onchange: () => form.classList.toggle('everything'),
  });
  const form = h(
    'form',
    {class: 'card editor screen-only', novalidate: true},
    restored && restoredNotice(key),
    fields.sections,
    task.footer,
    h('footer', '', warning, outcome, toolbar(everything)),
  );
  addShortcuts(form, fields.boxes);
  form.addEventListener('input', (event) => {
    if (event.target !== everything) keepDraft(key, fields.read());
    warn();
  });
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    save();
  });
  const {name, sex, birth_date} = task.patient ?? {};
  addEventListener(
    'beforeprint',
    () => fill(sheet, paper(dataset, {name, sex, birth_date, ...fixed, ...fields.read()})),
    {signal: pageSignal()},
  );
  warn();
  return {elements: [form, sheet], fields, discard: () => dropDraft(key)};
}
