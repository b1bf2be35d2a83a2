//! Rewrites the JavaScript engine so that its limits hold whatever runs in it, built-in functions included.
//!
//! The result imports nothing, and exports three more globals:
//!
//! - `steps` falls by one for each function call and each round of a loop, and by more for a large copy.
//!   The engine traps when it is negative.
//! - `grown` is what the last `memory.grow` returned. The engine traps when it is negative.
//! - `clock` is the only time that the engine knows, in milliseconds.

use anyhow::{Result, bail};
use walrus::ir::{BinaryOp, Instr, InstrSeqId, MemArg, StoreKind, UnaryOp, Value, Visitor, dfs_in_order};
use walrus::{ConstExpr, GlobalId, ImportKind, InstrSeqBuilder, LocalFunction, Module, ValType};

/// 32 MiB.
const MOST_PAGES: u64 = 512;
/// Copying or filling 32 bytes is one step.
const BYTES_PER_STEP_LOG2: i32 = 5;
/// Multiplying by this spreads a small seed over 64 bits.
const SPREAD: i64 = 0x9e37_79b9_7f4a_7c15_u64.cast_signed();

#[derive(Clone, Copy)]
struct Gauges {
    steps: GlobalId,
    grown: GlobalId,
    /// Holds a copy's length while it is charged for.
    length: GlobalId,
}

pub fn confine(wasm: &[u8]) -> Result<Vec<u8>> {
    let mut module = Module::from_buffer(wasm)?;
    let mut global = |ty, value| module.globals.add_local(ty, true, false, ConstExpr::Value(value));
    let [steps, grown, length] = [0; 3].map(|zero| global(ValType::I32, Value::I32(zero)));
    let clock = global(ValType::F64, Value::F64(0.0));
    for (name, global) in [("steps", steps), ("grown", grown), ("clock", clock)] {
        module.exports.add(name, global);
    }
    let memory = module.get_memory_id()?;
    module.memories.get_mut(memory).maximum = Some(MOST_PAGES);
    replace_imports(&mut module, clock)?;
    for (_, function) in module.funcs.iter_local_mut() {
        meter(function, Gauges { steps, grown, length });
    }
    Ok(module.emit_wasm())
}

/// Random bytes follow from the clock, so a replay gets the same. Any other import does nothing and returns 0, which makes the time zone UTC.
fn replace_imports(module: &mut Module, clock: GlobalId) -> Result<()> {
    let memory = module.get_memory_id()?;
    for import in module.imports.iter().cloned().collect::<Vec<_>>() {
        let ImportKind::Function(function) = import.kind else { bail!("{} is no function", import.name) };
        let results = module.types.results(module.funcs.get(function).ty()).len();
        module.replace_imported_func(function, |(body, parameters)| {
            if let ("clock_time_get", [_, _, nanoseconds]) = (import.name.as_str(), parameters.as_slice()) {
                body.local_get(*nanoseconds).global_get(clock).unop(UnaryOp::I64TruncSSatF64);
                body.i64_const(1_000_000).binop(BinaryOp::I64Mul);
                body.store(memory, StoreKind::I64 { atomic: false }, MemArg { align: 8, offset: 0 });
            }
            if let ("random_get", [buffer, length]) = (import.name.as_str(), parameters.as_slice()) {
                body.local_get(*length).i32_const(8).binop(BinaryOp::I32GeU).if_else(
                    None,
                    |seed| {
                        seed.local_get(*buffer).global_get(clock).unop(UnaryOp::I64TruncSSatF64);
                        seed.i64_const(SPREAD).binop(BinaryOp::I64Mul);
                        seed.store(memory, StoreKind::I64 { atomic: false }, MemArg { align: 1, offset: 0 });
                    },
                    |_| {},
                );
            }
            for _ in 0..results {
                body.i32_const(0);
            }
        })?;
    }
    Ok(())
}

#[derive(Default)]
struct Blocks {
    all: Vec<InstrSeqId>,
    loops: Vec<InstrSeqId>,
}

impl<'a> Visitor<'a> for Blocks {
    fn start_instr_seq(&mut self, block: &'a walrus::ir::InstrSeq) {
        self.all.push(block.id());
    }

    fn visit_loop(&mut self, found: &walrus::ir::Loop) {
        self.loops.push(found.seq);
    }
}

fn meter(function: &mut LocalFunction, gauges: Gauges) {
    let (mut blocks, entry) = (Blocks::default(), function.entry_block());
    dfs_in_order(&mut blocks, function, entry);
    for id in blocks.all {
        let original = std::mem::take(&mut function.block_mut(id).instrs);
        let block = &mut function.builder_mut().instr_seq(id);
        if id == entry || blocks.loops.contains(&id) {
            charge(block.global_get(gauges.steps).i32_const(1), gauges);
        }
        for (instruction, _) in original {
            let grows = matches!(instruction, Instr::MemoryGrow(_));
            if matches!(instruction, Instr::MemoryCopy(_) | Instr::MemoryFill(_)) {
                block.global_set(gauges.length).global_get(gauges.steps).global_get(gauges.length);
                charge(block.i32_const(BYTES_PER_STEP_LOG2).binop(BinaryOp::I32ShrU), gauges);
                block.global_get(gauges.length);
            }
            block.instr(instruction);
            if grows {
                keep_or_trap(block, gauges.grown);
                block.global_get(gauges.grown);
            }
        }
    }
}

/// The steps left and the cost are on the stack.
fn charge(block: &mut InstrSeqBuilder<'_>, gauges: Gauges) {
    keep_or_trap(block.binop(BinaryOp::I32Sub), gauges.steps);
}

/// Moves the top of the stack to `gauge`, and traps if it is negative.
fn keep_or_trap(block: &mut InstrSeqBuilder<'_>, gauge: GlobalId) {
    block.global_set(gauge).global_get(gauge).i32_const(0).binop(BinaryOp::I32LtS);
    block.if_else(
        None,
        |negative| {
            negative.unreachable();
        },
        |_| {},
    );
}
