/* A table stands in for the sensor. A real one's interrupt would call on_sample. */
#include "motor.h"

static const int16_t recorded[][MOTOR_N_FEATURES] = {
#include "samples.inc"
};

static motor_state state;
static int windows, alarms;

static void on_sample(int32_t x, int32_t y, int32_t z)
{
    int32_t sample[MOTOR_N_FEATURES];
    sample[MOTOR_FEATURE_X] = x;
    sample[MOTOR_FEATURE_Y] = y;
    sample[MOTOR_FEATURE_Z] = z;
    const int condition = motor_push(&state, sample);
    windows += condition != MOTOR_NOT_READY;
    alarms += condition == MOTOR_CLASS_WORN;
}

int main(void)
{
    motor_reset(&state);
    for (unsigned i = 0; i < sizeof recorded / sizeof *recorded; i++)
        on_sample(recorded[i][0], recorded[i][1], recorded[i][2]);
    return 2 * alarms > windows ? 0 : 1;
}
