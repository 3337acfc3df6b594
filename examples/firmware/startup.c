/* The least start-up code for a Cortex-M. It hands main's result to the debugger or emulator. */
#include <stdint.h>

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];
int main(void);

static void stop(uint32_t reason)
{
    register uint32_t operation __asm__("r0") = 0x18; /* Semihosting's SYS_EXIT. */
    register uint32_t argument __asm__("r1") = reason;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(argument));
    for (;;) {}
}

static void fault(void) { stop(0x20023); }

void reset(void)
{
    const uint32_t *image = data_image;
    for (volatile uint32_t *word = data_start; word < bss_end; word++)
        *word = word < data_end ? *image++ : 0;
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* Turns the floating-point unit on. */
    __asm__ volatile("dsb\n\tisb");
#endif
    if (main() == 0) stop(0x20026);
    fault();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
